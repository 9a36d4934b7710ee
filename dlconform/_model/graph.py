"""Graphs: the plain data that one operator, a chain and a whole network all are."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Tuple

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    from numpy import ndarray as Array

Shape = Tuple[int, ...]

__all__ = ["Array", "Graph", "Node", "Shape"]


@dataclass(frozen=True)
class Node:
    """One use of an operator."""

    name: str
    op: str
    inputs: tuple[str | None, ...]
    """Value names in the operator's order; None for an optional input that is left out."""
    outputs: tuple[str, ...]
    attrs: dict[str, Any] = field(default_factory=dict)
    """Every attribute of the operator, defaults included."""
    changed: tuple[str, ...] = ()
    """The attributes that differ from their default."""
    into: str | None = None
    """The value that the one result is written to: in place if it is the first input, and else as by `out=`.

    The output is then another name for that value, and every view of its memory sees the write.
    """
    follows: dict[str, float] = field(default_factory=dict)
    """The attributes that are computed from `Call.scalar`, each with what is added to it. `attrs` holds the sums."""
    in_axes: tuple[int | None, ...] = ()
    """Under `vmap`: each input's mapped axis, or None if all slices share it. The outputs' is their first."""
    spelling: str = ""
    """Which of the table's further entries for the operator computes it. Empty for the main one."""

    @property
    def entry(self) -> str:
        """Its key in an operator table: `Add`, `Add:SPELLING`, `Add:in-place` or `Add:out`."""
        if self.into is None:
            return f"{self.op}:{self.spelling}" if self.spelling else self.op
        return f"{self.op}:{'in-place' if self.inputs[:1] == (self.into,) else 'out'}"

    def drops(self, training: bool) -> bool:
        """Whether it zeroes a random part of its input."""
        return training and self.op == "Dropout" and bool(self.attrs["ratio"])

    @property
    def arguments(self) -> tuple[str | None, ...]:
        """What its entry is called with."""
        return self.inputs if self.into in (None, *self.inputs[:1]) else (self.into, *self.inputs)

    @property
    def operands(self) -> tuple[str, ...]:
        """The values that it reads or writes to."""
        return tuple(name for name in (*self.inputs, self.into) if name)


@dataclass(frozen=True)
class Graph:
    """Nodes in execution order. Names of values and of nodes are unique identifiers.

    The outputs are read after the last node. An input that a node writes to is among them.
    """

    nodes: tuple[Node, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    params: tuple[str, ...] = ()
    """Trainable leaves that the executor holds. One that two nodes use is a tied weight."""
    buffers: tuple[str, ...] = ()
    """Leaves that the executor holds and no optimizer trains, such as running statistics."""
    dtype: str = "float32"
    """The type of every floating-point leaf. Integers and Booleans have their arrays' types."""
    shapes: dict[str, Shape] = field(default_factory=dict)
    """The shape of every value. Filled in before an adapter sees the graph."""
    labels: dict[str, str] = field(default_factory=dict)
    """What the framework should call a node or a leaf, where that is not its name. Labels may clash."""

    @property
    def ops(self) -> tuple[str, ...]:
        """The distinct operators, in order of first use."""
        return tuple(dict.fromkeys(node.op for node in self.nodes))

    @property
    def writes(self) -> bool:
        return any(node.into for node in self.nodes)

    def slice_of(self, node: Node) -> Graph:
        """What a node under `vmap` maps: that node alone, on values without their mapped axis."""
        axes = [*zip(node.inputs, node.in_axes), *((name, 0) for name in node.outputs)]
        shapes = {
            name: tuple(size for position, size in enumerate(self.shapes[name]) if position != axis)
            for name, axis in axes
            if name
        }
        nodes, inputs = (replace(node, in_axes=()),), tuple(dict.fromkeys(node.operands))
        return replace(self, nodes=nodes, inputs=inputs, outputs=node.outputs, params=(), buffers=(), shapes=shapes)

    def label(self, name: str) -> str:
        return self.labels.get(name, name)
