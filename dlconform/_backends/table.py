"""Binds a graph to an operator table, which gives a plain function that any framework can trace."""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
from dataclasses import replace
from typing import Any, Callable, Mapping

from dlconform._model.call import SCALAR
from dlconform._model.graph import Graph, Node
from dlconform._model.interface import Unsupported
from dlconform._model.signature import Signature

Table = Mapping[str, Callable[..., Any]]
Program = Callable[[Mapping[str, Any]], "dict[str, Any]"]
VMAP = "*:vmap"
"""A table's key for the framework's `vmap(function, in_axes)`."""


class _Implying:
    def __init__(self, entry: Callable[..., Any], attrs: dict[str, Any]) -> None:
        self.entry, self.attrs = entry, attrs

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        return self.entry(*inputs, **keywords)


def implying(entry: Callable[..., Any], **attrs: Any) -> Callable[..., Any]:
    """An entry whose call stands for these values of attributes, as when it leaves arguments to their defaults."""
    return _Implying(entry, attrs)


def gather_tables(package: str) -> Table:
    """The `OPS` of every module of a package, as one table."""
    table: dict[str, Callable[..., Any]] = {}
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        table.update(getattr(importlib.import_module(f"{package}.{module.name}"), "OPS", {}))
    return table


def bind(graph: Graph, table: Table, **context: Any) -> Program:
    """A function from the graph's leaves to its outputs, both by name.

    An entry takes the node's inputs by position, and by keyword the attributes that it supports. A node that
    changes any other attribute, or gives more inputs, is unsupported. An entry may also name `dtype`, `shapes` (of
    the inputs), `output_shapes`, `label` (the node's) or a key of `context`. Several outputs are a tuple or list.
    A node that writes needs the entry `OP:in-place`, or `OP:out`, which takes the destination before the inputs.
    """
    steps = [(*bind_node(graph, node, table, **context), node.outputs, node.follows) for node in graph.nodes]
    outputs = graph.outputs

    def program(leaves: Mapping[str, Any]) -> dict[str, Any]:
        values = dict(leaves)
        for function, inputs, names, follows in steps:
            attrs = followers(follows, values.get(SCALAR))
            result = function(*[None if name is None else values[name] for name in inputs], **attrs)
            for position, name in enumerate(names):
                values[name] = result[position] if isinstance(result, (tuple, list)) else result
        return {name: values[name] for name in outputs}

    return program


def followers(follows: Mapping[str, float], scalar: Any) -> dict[str, Any]:
    """The attributes of `Node.follows`, computed inside the function as a user's code would."""
    return {name: scalar + offset if offset else scalar for name, offset in follows.items()}


def bind_node(
    graph: Graph, node: Node, table: Table, **context: Any
) -> tuple[Callable[..., Any], tuple[str | None, ...]]:
    """The node's entry with its keywords filled in, and the names of the values to call it with."""
    if node.in_axes:
        one_slice = graph.slice_of(node)
        function, names = bind_node(one_slice, one_slice.nodes[0], table, **context)
        return table[VMAP](function, tuple(axis if name else None for name, axis in zip(names, node.in_axes))), names
    if node.entry not in table:
        raise Unsupported(f"the framework has no {node.entry}")
    entry = table[node.entry]
    signature = signature_of(entry)
    if objection := signature.objection(node):
        raise Unsupported(objection)
    attrs = {name: value for name, value in node.attrs.items() if name not in signature.implied}
    available = {**node_facts(graph, node), **context, **attrs}
    chosen = {
        k: v for k, v in available.items() if k in signature.keywords or (signature.takes_any_keyword and k in attrs)
    }
    function = entry.entry if isinstance(entry, _Implying) else entry
    return functools.partial(function, **chosen), node.arguments[: signature.arity]


def node_facts(graph: Graph, node: Node) -> dict[str, Any]:
    """The keywords that any entry may ask for."""
    return {
        "dtype": graph.dtype,
        "shapes": [graph.shapes.get(name) if name else None for name in node.inputs],
        "output_shapes": [graph.shapes.get(name) for name in node.outputs],
        "label": graph.label(node.name),
    }


@functools.lru_cache(maxsize=2048)
def signature_of(entry: Callable[..., Any]) -> Signature:
    if isinstance(entry, _Implying):
        return replace(signature_of(entry.entry), implied=entry.attrs)
    if not inspect.isfunction(entry) and not isinstance(entry, functools.partial):
        return Signature()  # a framework's own callable: inputs only
    parameters = inspect.signature(entry).parameters.values()
    kinds = [parameter.kind for parameter in parameters]
    positional = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) + kinds.count(inspect.Parameter.POSITIONAL_ONLY)
    return Signature(
        None if inspect.Parameter.VAR_POSITIONAL in kinds else positional,
        tuple(parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY),
        inspect.Parameter.VAR_KEYWORD in kinds,
    )
