"""Finds the first layer at which a failing graph goes wrong."""

import bisect
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from dlconform._compare.comparison import Comparison
from dlconform._compare.layers import judge_layers
from dlconform._compare.parts import nodes_of
from dlconform._model.call import Run
from dlconform._model.concrete import ConcreteCase
from dlconform._model.graph import Node
from dlconform._model.mismatch import Mismatch


@dataclass(frozen=True)
class Divergence:
    layer: Node
    direction: str
    """`forward` or `backward`; empty if the layer raises or crashes."""
    errors: Sequence[tuple[Node, float]]
    """The layers that were measured, in execution order, each with its error in budgets."""

    def __str__(self) -> str:
        layer = f"{self.layer.name} ({self.layer.op})"
        what = f"diverges is {layer}, going {self.direction}" if self.direction else f"fails is {layer}"
        return f"The first layer that {what}."


def first_bad_layer(concrete: ConcreteCase, run: Run, arithmetic: str = "") -> Divergence | None:
    """The first layer whose output does not follow from its inputs, in a run of the case's exposed graph."""
    errors = [(node, error_of(comparison)) for node, comparison in judge_layers(concrete, run, arithmetic)]
    return next((Divergence(node, "forward", errors) for node, error in errors if error > 1), None)


def shortest_bad_prefix(
    concrete: ConcreteCase, probe: Callable[[ConcreteCase], tuple[float, str]]
) -> Divergence | None:
    """Bisect the graph. This also finds faults of the backward pass, and those that need neighbours to be fused.

    `probe` runs a part of the graph, and gives its error in budgets and the direction in which it is wrong.
    """
    nodes = concrete.graph.nodes
    probes: dict[int, tuple[float, str]] = {}

    def fails(position: int) -> bool:
        probes[position] = probe(nodes_of(concrete, 0, position + 1) if nodes[position + 1 :] else concrete)
        return probes[position][0] > 1

    first = bisect.bisect_left(range(len(nodes)), True, key=fails)
    if first == len(nodes):
        return None
    return Divergence(nodes[first], probes[first][1], [(nodes[at], probes[at][0]) for at in sorted(probes)])


def error_of(comparison: Comparison) -> float:
    """In budgets. A fault that has no size, such as a missing gradient, is infinite."""
    worst = max(comparison.errors.values(), default=0.0)
    return math.inf if comparison.mismatches and worst <= 1 else worst


def with_layers(mismatch: Mismatch, errors: Iterable[tuple[Node, float]]) -> Mismatch:
    """The mismatch, with each layer's error in its evidence."""
    layers = [
        {"name": node.name, "op": node.op, "error": float(f"{error:.4g}") if math.isfinite(error) else "inf"}
        for node, error in errors
    ]
    return replace(mismatch, evidence={**mismatch.evidence, "layers": layers})
