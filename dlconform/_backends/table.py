"""Binds a graph to an operator table, which gives a plain function that any framework can trace."""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
from typing import Any, Callable, Mapping

from dlconform._model.call import SCALAR
from dlconform._model.graph import Graph, Node
from dlconform._model.interface import Unsupported, require

Table = Mapping[str, Callable[..., Any]]
Program = Callable[[Mapping[str, Any]], "dict[str, Any]"]
VMAP = "*:vmap"
"""A table's key for the framework's `vmap(function, in_axes)`."""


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
    arity, keywords, takes_any_keyword = _signature(entry)
    for name in node.changed:
        require(takes_any_keyword or name in keywords, f"the framework's {node.op} has no attribute {name}")
    given = node.inputs if node.into in (None, *node.inputs[:1]) else (node.into, *node.inputs)
    inputs = given[:arity]
    require(keywords.issuperset(node.follows), f"the framework's {node.op} takes no such Python float")
    require(not any(given[len(inputs) :]), f"the framework's {node.op} takes only {arity} input(s)")
    available = {**node_facts(graph, node), **context, **node.attrs}
    chosen = {k: v for k, v in available.items() if k in keywords or (takes_any_keyword and k in node.attrs)}
    return functools.partial(entry, **chosen), inputs


def node_facts(graph: Graph, node: Node) -> dict[str, Any]:
    """The keywords that any entry may ask for."""
    return {
        "dtype": graph.dtype,
        "shapes": [graph.shapes.get(name) if name else None for name in node.inputs],
        "output_shapes": [graph.shapes.get(name) for name in node.outputs],
        "label": graph.label(node.name),
    }


@functools.lru_cache(maxsize=1024)
def _signature(entry: Callable[..., Any]) -> tuple[int | None, frozenset[str], bool]:
    """How many inputs an entry takes (None for any number), its keywords, and whether it takes any keyword."""
    if not inspect.isfunction(entry) and not isinstance(entry, functools.partial):
        return None, frozenset(), False  # a framework's own callable: inputs only
    parameters = inspect.signature(entry).parameters.values()
    kinds = [parameter.kind for parameter in parameters]
    positional = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) + kinds.count(inspect.Parameter.POSITIONAL_ONLY)
    return (
        None if inspect.Parameter.VAR_POSITIONAL in kinds else positional,
        frozenset(parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY),
        inspect.Parameter.VAR_KEYWORD in kinds,
    )
