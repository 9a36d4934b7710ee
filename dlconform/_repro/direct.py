"""The short kind of script: one call, written out as the framework's own users would write it.

The table's entries give the forward function, and the adapter's module `script.py` the lines that differentiate it:
`driver(graph, call, method, target)` returns them, or None for what it cannot express. They find `forward` and the
arrays `inputs`, `cotangents` and `tangents`, may use its `NAMES`, and must set `outputs` and `gradients` to arrays.
"""

import ast
import functools
import importlib
import importlib.util
import re
from dataclasses import dataclass

from dlconform._graph import Graph, Node
from dlconform._interface import Call, Target
from dlconform._repro.bundle import Bundle
from dlconform._repro.literals import Literals
from dlconform._table import node_facts


@dataclass(frozen=True)
class Draft:
    imports: list[str]
    blocks: list[str]
    steps: list[str]
    """The statements that call the framework."""


@dataclass(frozen=True)
class _Entry:
    function: str
    signature: ast.arguments | None
    """None for a framework's own callable."""


def direct_draft(package: str, graph: Graph, call: Call, method: str, target: Target) -> Draft | None:
    has_driver = package.startswith("dlconform.adapters.") and importlib.util.find_spec(f"{package}.script")
    if not has_driver or graph.params or graph.buffers or graph.labels or call.moved:
        return None
    module = importlib.import_module(f"{package}.script")
    if (steps := module.driver(graph, call, method, target)) is None:
        return None
    words = frozenset(re.findall(r"(?<![.\w])\w+", "\n".join(steps)))
    names = tuple((name, source) for name, source in module.NAMES.items() if name in words)
    assigned = {node.id for node in ast.walk(ast.parse("\n".join(steps))) if isinstance(node, ast.Name)}
    reserved = frozenset({*graph.shapes, *assigned, "forward", "actual", "expected"} - module.NAMES.keys())
    try:
        imports, blocks, entries = _cut(package, graph.ops, names, reserved)
    except LookupError:
        return None

    context: tuple[str, ...] = getattr(module, "CONTEXT", ())
    literals = Literals()
    body = [_statement(graph, node, entries[node.op], literals, call.training, context) for node in graph.nodes]
    returned = ", ".join(f"{name!a}: {name}" for name in graph.outputs)
    forward = "\n    ".join([f"def forward({', '.join([*context, *graph.inputs])}):", *body, f"return {{{returned}}}"])
    data = [
        f"{role} = {{" + "".join(f"\n    {name!a}: {literals.array(x)}," for name, x in arrays.items()) + "\n}"
        for role, arrays in {"inputs": call.inputs, "cotangents": call.cotangents, "tangents": call.tangents}.items()
        if role in words
    ]
    return Draft([*imports, *literals.imports], [*blocks, forward, *literals.lines, "\n".join(data)], steps)


@functools.lru_cache(maxsize=64)
def _cut(
    package: str, ops: tuple[str, ...], names: tuple[tuple[str, str], ...], reserved: frozenset[str]
) -> tuple[list[str], list[str], dict[str, _Entry]]:
    bundle = Bundle("dlconform", ops, reserved)
    for name, source in names:
        own = source.startswith(".")
        bundle.refer(package + source if own else source, name if own else "", name)
    table = bundle.table(f"{package}.ops")
    imports, definitions = bundle.source()
    defined = {each.name: each for each in ast.parse("\n".join(definitions)).body if isinstance(each, ast.FunctionDef)}
    own_names = {line.split()[0] for line in definitions}
    entries = {
        op: _Entry(
            f"({ast.unparse(entry)})" if isinstance(entry, ast.Lambda) else ast.unparse(entry),
            _signature(entry, defined, own_names),
        )
        for op, entry in table.items()
    }
    return imports, definitions, entries


def _signature(entry: ast.expr, defined: dict[str, ast.FunctionDef], assigned: set[str]) -> ast.arguments | None:
    """Raises LookupError where only running the table would tell."""
    match entry:
        case ast.Lambda(args=arguments):
            return arguments
        case ast.Name(id=name) if name in defined and not defined[name].decorator_list:
            return defined[name].args
        case ast.Call(func=ast.Name(id=name)) if isinstance(last := defined[name].body[-1], ast.Return) and last.value:
            inner = {each.name: each for each in defined[name].body if isinstance(each, ast.FunctionDef)}
            if found := _signature(last.value, defined | inner, assigned):
                return found
        case ast.Attribute() | ast.Name() if ast.unparse(entry).partition(".")[0] not in {*assigned, *defined}:
            return None
    raise LookupError(ast.unparse(entry))


def _statement(
    graph: Graph, node: Node, entry: _Entry, literals: Literals, training: bool, context: tuple[str, ...]
) -> str:
    """The call that `dlconform._table.bind_node` makes."""
    arguments = [name or "None" for name in node.inputs]
    if signature := entry.signature:
        facts = {**node_facts(graph, node), "training": training}
        available = {name: name for name in context} | {k: literals.spell(v) for k, v in (facts | node.attrs).items()}
        named = {argument.arg for argument in signature.kwonlyargs} | set(node.attrs if signature.kwarg else ())
        arguments = arguments[: None if signature.vararg else len(signature.posonlyargs + signature.args)]
        arguments += [f"{key}={value}" for key, value in available.items() if key in named]
    targets = ", ".join(node.outputs) + (", *_" if len(node.outputs) > 1 else "")
    return f"{targets} = {entry.function}({', '.join(arguments)})"
