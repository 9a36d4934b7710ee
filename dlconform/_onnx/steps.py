"""A model's nodes in order, with each call of a local function replaced by its body.

`onnx.inliner` drops default attributes, refuses a function of another opset, and has no bound.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import onnx

from dlconform._model.errors import UsageError

MOST_NODES = 50_000
MOST_DEPTH = 100
# The oracle holds about a dozen float64 copies of the weights.
MOST_BYTES = 256 * 2**20


@dataclass(frozen=True, eq=False)
class Step:
    node: Any
    opset: int
    title: str
    """What the file calls the node, after the calls that lead to it."""
    origin: int
    """The position in the file's own graph of the node, or of the outermost call."""

    @property
    def schema(self) -> Any:
        """None unless it is one of ONNX's own operators."""
        known = is_standard(self.node) and onnx.defs.has(self.node.op_type, self.opset)
        return onnx.defs.get_schema(self.node.op_type, self.opset) if known else None

    def setting(self, name: str, default: int) -> int:
        return next((int(each.i) for each in self.node.attribute if each.name == name), default)


def is_standard(node: Any) -> bool:
    return node.domain in ("", "ai.onnx")


def opset_of(owner: Any) -> int:
    """Of a model or a function; 0 if it names none."""
    return max((int(each.version) for each in owner.opset_import if is_standard(each)), default=0)


def title_of(node: Any) -> str:
    return str(node.name or next(filter(None, node.output), node.op_type))


def steps_of(model: Any) -> list[Step]:
    return _Expansion(model).steps


def needed(steps: list[Step], outputs: Iterable[Any]) -> list[Step]:
    """The steps that one of a graph's outputs depends on."""
    wanted, found = {output.name for output in outputs}, []
    for step in reversed(steps):
        if wanted.intersection(filter(None, step.node.output)):
            found.append(step)
            wanted.update(step.node.input)
    return found[::-1]


def functions_called(model: Any, nodes: Iterable[Any]) -> list[Any]:
    """The local functions that these nodes call, directly or not."""
    uncalled, found, pending = _functions(model), [], list(nodes)
    while pending:
        node = pending.pop()
        if function := uncalled.pop((node.domain, node.op_type, node.overload), None):
            found.append(function)
            pending += function.node
    return found


def _functions(model: Any) -> dict[tuple[str, str, str], Any]:
    return {(each.domain, each.name, each.overload): each for each in model.functions}


class _Expansion:
    def __init__(self, model: Any) -> None:
        graph = model.graph
        self.steps: list[Step] = []
        self._functions, self._nodes, self._bytes = _functions(model), 0, 0
        self._count(len(graph.node), 0)
        self._taken = {each.name for each in (*graph.input, *graph.initializer)}
        self._taken.update(name for node in graph.node for name in (*node.input, *node.output))
        opset = opset_of(model)
        for position, node in enumerate(graph.node):
            self._add(Step(node, opset, title_of(node), position), 0)

    def _add(self, step: Step, depth: int) -> None:
        call = step.node
        function = self._functions.get((call.domain, call.op_type, call.overload))
        if function is None:
            self.steps.append(step)
            return
        if depth == MOST_DEPTH:
            raise UsageError(f"its local function {call.op_type} is nested past {MOST_DEPTH} deep, or calls itself")
        if len(call.input) > len(function.input) or len(call.output) > len(function.output):
            raise UsageError(f"the node {step.title} has more inputs or outputs than the function {call.op_type}")
        opset = opset_of(function) or step.opset
        attributes = {each.name: each for each in (*function.attribute_proto, *call.attribute)}
        names = {"": "", **dict.fromkeys(function.input, ""), **dict(zip(function.input, call.input, strict=False))}
        results = [(formal, actual) for formal, actual in zip(function.output, call.output, strict=False) if actual]
        names = dict(results) | names
        # An output that is also an input, or another output, needs a node of its own.
        copies = [onnx.helper.make_node("Identity", [names[own]], [out]) for own, out in results if names[own] != out]
        for inner in function.node:
            title = f"{step.title}/{title_of(inner)}"
            self._count(1, len(title))
            self._add(Step(self._bound(inner, names, attributes, step.title), opset, title, step.origin), depth + 1)
        self._count(len(copies), 0)
        self.steps += [Step(copy, opset, step.title, step.origin) for copy in copies]

    def _bound(self, inner: Any, names: dict[str, str], attributes: dict[str, Any], caller: str) -> Any:
        """A node of a function's body, with the names and the attributes of one call."""
        node = onnx.NodeProto(op_type=inner.op_type, domain=inner.domain, overload=inner.overload)
        for own, bound in ((inner.input, node.input), (inner.output, node.output)):
            for name in own:
                if name not in names:
                    names[name] = self._fresh(f"{caller}/{name}")
                self._count(0, len(names[name]) + 2)
                bound.append(names[name])
        for attribute in inner.attribute:
            if given := attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
                self._count(0, given.ByteSize())
                node.attribute.append(given)
                node.attribute[-1].name = attribute.name
        return node

    def _fresh(self, name: str) -> str:
        while name in self._taken:
            name += f"#{self._nodes}"
        self._taken.add(name)
        return name

    def _count(self, nodes: int, size: int) -> None:
        self._nodes += nodes
        self._bytes += size
        if self._nodes > MOST_NODES:
            raise UsageError(f"it has more than {MOST_NODES:,} nodes, counting those of a local function at each call")
        if self._bytes > MOST_BYTES:
            raise UsageError(f"it takes more than {MOST_BYTES // 2**20} MiB, counting a local function at each call")
