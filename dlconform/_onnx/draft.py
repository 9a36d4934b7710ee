"""A graph under construction, in which every value has an example, and so a shape."""

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dlconform._cases.builder import Blueprint, make_node
from dlconform._model.dtypes import DTYPES
from dlconform._model.graph import Array, Graph, Node
from dlconform._model.inputs import Domain, Input
from dlconform._oracle.evaluation import forward


class Source(enum.IntEnum):
    """What a value depends on. Integer inputs are the same under every seed, and so count as constants."""

    CONSTANT = 0
    WEIGHTS = 1
    INPUTS = 2


@dataclass(eq=False)
class Value:
    example: Array
    source: Source
    title: str
    """What the user's file calls it."""
    name: str = ""
    """Its identifier, once it is part of the graph."""
    spec: Input | None = None
    bounds: tuple[int, int] | None = None
    """The least and the greatest that computed integers can be, if that is known."""

    @property
    def is_float(self) -> bool:
        return holds_floats(self.example)


def holds_floats(array: Array) -> bool:
    """In one of the formats that a case can have."""
    return array.dtype.name in DTYPES


class Draft:
    def __init__(self, training: bool) -> None:
        self.training = training
        self.titles: dict[str, str] = {}
        """The user's name for each identifier."""
        self.first_nan = ""
        self._nodes: list[Node] = []
        self._leaves: dict[str, Value] = {}
        self._buffers: set[str] = set()

    def add(self, op: str, title: str, inputs: Sequence[Value | None], **attrs: Any) -> list[Value]:
        """Add a node, and compute its examples with the catalog's reference."""
        names = [self._name(value) if value else None for value in inputs]
        node = make_node(op, self._identifier(title), names, attrs)
        given = [value for value in inputs if value]
        leaves = {value.name: _plain(value) for value in given}
        results = forward(Graph((node,), tuple(leaves), node.outputs), leaves, training=self.training)
        self._nodes.append(node)
        source = max(value.source for value in given)
        dtype = next((value.example.dtype for value in given if value.is_float), np.float32)
        outputs = []
        for name in node.outputs:
            result = results[name]
            if result.dtype.kind == "f" and np.isnan(result).any():
                self.first_nan = self.first_nan or title
            self.titles[name] = title
            outputs.append(Value(result.astype(dtype) if result.dtype.kind == "f" else result, source, title, name))
        return outputs

    def retyped(self, value: Value, dtype: Any) -> Value:
        """The same value of the graph, with its example in another type."""
        return replace(value, name=self._name(value), example=value.example.astype(dtype))

    def frozen(self, value: Value) -> Value:
        """A weight's values as a constant, which gets no gradient."""
        return value if value.source is Source.INPUTS else Value(value.example, Source.CONSTANT, value.title)

    def as_buffer(self, value: Value) -> Value:
        """Running statistics are stored like weights, and are not trained."""
        if value.source is Source.INPUTS or (value.name and value.name not in self._leaves):
            return value
        # A copy, since exporters merge equal tensors: a fresh layer's variance is also its scale.
        held = Value(value.example, Source.CONSTANT, value.title)
        self._buffers.add(self._name(held))
        return held

    def finish(self, outputs: Sequence[Value]) -> Blueprint:
        """The graph of these outputs, without what only served to work out a shape."""
        wanted, nodes = {value.name for value in outputs}, []
        for node in reversed(self._nodes):
            if wanted.intersection(node.outputs):
                nodes.append(node)
                wanted.update(filter(None, node.inputs))
        leaves = {name: value for name, value in self._leaves.items() if name in wanted}
        params = tuple(name for name, value in leaves.items() if value.source is Source.WEIGHTS)
        buffers = tuple(name for name in leaves if name in self._buffers)
        inputs = tuple(name for name in leaves if name not in params and name not in buffers)
        graph = Graph(tuple(nodes[::-1]), inputs, tuple(value.name for value in outputs), params, buffers)
        return Blueprint(graph, {name: value.spec or _stored(value) for name, value in leaves.items()})

    def is_computed(self, value: Value) -> bool:
        return bool(value.name) and value.name not in self._leaves

    def _name(self, value: Value) -> str:
        if not value.name:
            value.name = self._identifier(value.title)
            self._leaves[value.name] = value
        return value.name

    def _identifier(self, title: str) -> str:
        """The number keeps it apart from every other name, from keywords and from a framework's own attributes."""
        words = "_".join(re.findall("[A-Za-z0-9]+", title))[-60:]
        name = f"{words if words[:1].isalpha() else 'v' + words}_{len(self.titles)}"
        self.titles[name] = title
        return name


def _plain(value: Value) -> Array:
    """In a type that every backend's process can be sent."""
    example = value.example
    if value.is_float:
        return example if example.dtype == np.float32 else example.astype(np.float64)
    return example if example.dtype == bool else example.astype(np.int64)


def _stored(value: Value) -> Input:
    array = _plain(value)
    return Input(array.shape, Domain("stored", lambda rng, shape: array, seeded=False), value.source is Source.WEIGHTS)
