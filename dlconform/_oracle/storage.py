"""Which values of a graph share memory, and what a write to one does to the others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import autograd.numpy as anp
import numpy as np

from dlconform._model.errors import UsageError
from dlconform._model.graph import Array, Graph, Node

VIEWS = frozenset({"Diagonal", "Expand", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"})
"""The operators whose results are views of their first input, on a target that has writes."""
VIEWS_OR_COPIES = frozenset({"Cast", "Dropout", "Einsum", "Flatten", "Gather", "Reshape", "Sum"})
"""Those that may give either. No graph may depend on which."""


def bases(graph: Graph) -> dict[str, str]:
    """For each value that lies in another one's memory, the leaf or the result that owns that memory."""
    found: dict[str, str] = {}
    for node in graph.nodes:
        if source := node.into or (node.op in VIEWS and node.inputs[0]):
            found |= dict.fromkeys(node.outputs, found.get(source, source))
    return found


def showing_writes(graph: Graph) -> Graph:
    """The graph with those inputs among its outputs that a node writes to, directly or through views."""
    owners = bases(graph)
    written = {owners.get(node.into, node.into) for node in graph.nodes if node.into}
    further = (name for name in graph.inputs if name in written and name not in graph.outputs)
    return replace(graph, outputs=(*graph.outputs, *further))


class Storage:
    """Follows a graph node by node, and keeps each of `values` at what it holds by then.

    Raises UsageError for a graph whose results no framework defines.
    """

    def __init__(self, graph: Graph, values: dict[str, Any]) -> None:
        self._graph, self._values, self._bases = graph, values, bases(graph)
        self._places: dict[str, Array] = {}
        """Where each element of a value lies in its flattened base."""
        self._maybe_shared: list[set[str]] = []
        self._maybe_repeating: set[str] = set()
        """Results that, if they are views, hold an element twice."""
        self._undefined: set[str] = set()

    def follow(self, node: Node, results_for: Callable[[Array], Sequence[Array]]) -> None:
        """Call once the node's results are among the values. `results_for` gives a view's for another input."""
        self.require_defined(node.operands)
        if node.into:
            self._write(node, node.into)
        elif node.op in VIEWS:
            self._places |= zip(node.outputs, results_for(self._places_of(str(node.inputs[0]))), strict=True)
        elif node.op in VIEWS_OR_COPIES:
            linked = {self._base(str(node.inputs[0])), *node.outputs}
            self._maybe_shared.append(linked.union(*(group for group in self._maybe_shared if group & linked)))
            self._maybe_repeating.update(node.outputs if self._may_repeat(str(node.inputs[0])) else ())

    def require_defined(self, names: Sequence[str]) -> None:
        for name in (name for name in names if self._base(name) in self._undefined):
            raise UsageError(f"{name} is used after a write to what may be its view or its copy")

    def _write(self, node: Node, into: str) -> None:
        values, base, places, result = self._values, self._base(into), self._places_of(into), node.outputs[0]
        self._require_legal(node, into)
        sources = np.full(np.shape(values[base]), -1)
        sources.flat[places] = np.arange(places.size).reshape(places.shape)
        if places.size:
            values[base] = anp.where(sources >= 0, anp.ravel(values[result])[sources], values[base])
        self._places[result] = places
        for name in (name for name in self._places if self._base(name) == base):
            values[name] = anp.ravel(values[base])[self._places[name]]
        self._undefined.update(name for group in self._maybe_shared if base in group for name in group - {base})

    def _require_legal(self, node: Node, into: str) -> None:
        graph, base, places = self._graph, self._base(into), self._places_of(into)
        neighbours = (name for name in node.operands if name != into and self._base(name) == base)
        faults = {
            "has not the shape of the one result": [np.shape(self._values[each]) for each in node.outputs]
            != [places.shape],
            "holds an element twice": self._may_repeat(into),
            "overlaps another input": any(np.isin(self._places_of(name), places).any() for name in neighbours),
            "lies in a weight": base in (*graph.params, *graph.buffers),
            "lies in an input that is not among the outputs": base in graph.inputs and base not in graph.outputs,
        }
        for fault in (fault for fault, found in faults.items() if found):
            raise UsageError(f"{node.name} writes to {into}, which {fault}")

    def _may_repeat(self, name: str) -> bool:
        places = self._places.get(name)
        return self._base(name) in self._maybe_repeating or (
            places is not None and np.unique(places).size < places.size
        )

    def _base(self, name: str) -> str:
        return self._bases.get(name, name)

    def _places_of(self, name: str) -> Array:
        if name in self._places:
            return np.asarray(self._places[name])
        shape = np.shape(self._values[name])
        return np.arange(math.prod(shape)).reshape(shape)
