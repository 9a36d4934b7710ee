"""Judges a network by the values that the framework itself had between the layers.

Rounding decides on which side of a kink a value near it falls, and in a deep network some always are near. So each
layer is judged on the inputs that it really got, and the gradients on the path that the forward pass really took.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from dlconform._compare.comparison import Comparison, judge
from dlconform._compare.diagnosis import WHOLLY_ZERO
from dlconform._compare.oracle import OracleReference
from dlconform._model.call import Call, Run
from dlconform._model.concrete import ConcreteCase
from dlconform._model.dtypes import UNIT_ROUNDOFF, is_float, widen
from dlconform._model.graph import Array, Graph, Node
from dlconform._model.mismatch import Mismatch

# With more values than this, some fall on the other side of a kink in every float32 run.
_MANY_VALUES = 1_000_000


def exposed(graph: Graph) -> Graph:
    """The graph with every layer's result among its outputs."""
    inner = (name for node in graph.nodes for name in node.outputs)
    return replace(graph, outputs=tuple(dict.fromkeys([*graph.outputs, *inner])))


def judge_layers(concrete: ConcreteCase, run: Run, arithmetic: str = "") -> Iterator[tuple[Node, Comparison]]:
    """Each layer's forward pass in a run of the exposed graph, as far as the shapes let the oracle follow."""
    values = {**concrete.params, **concrete.call.inputs, **run.outputs}
    for node in concrete.graph.nodes:
        inputs = {name: values.get(name) for name in node.inputs if name}
        given = {name: x for name, x in inputs.items() if x is not None and x.shape == concrete.graph.shapes[name]}
        if len(given) < len(inputs):
            return
        graph = replace(concrete.graph, nodes=(node,), inputs=tuple(given), outputs=node.outputs, params=(), buffers=())
        layer = ConcreteCase(graph, {}, Call(given, training=concrete.call.training))
        yield node, judge(OracleReference(layer, arithmetic), Run(run.outputs))


def judge_network(
    concrete: ConcreteCase,
    arithmetic: str,
    judge_by: Callable[[OracleReference | None], Comparison],
    execute: Callable[[ConcreteCase], Sequence[Run] | None],
) -> Comparison:
    """The end-to-end comparison, `judge_by(None)`, unless following the framework's own values settles more.

    `execute` runs another case on the same target, or gives None if it cannot.
    """
    if len(concrete.graph.nodes) == 1 or concrete.method != "run" or concrete.graph.writes:
        return judge_by(None)
    huge = sum(map(math.prod, concrete.graph.shapes.values())) > _MANY_VALUES
    ordinary = None if huge else judge_by(None)
    if ordinary and not (ordinary.void or any(map(_may_be_a_kink, ordinary.mismatches))):
        return ordinary
    runs = execute(replace(concrete, graph=exposed(concrete.graph)))
    if not runs or any(comparison.mismatches for _, comparison in judge_layers(concrete, runs[0], arithmetic)):
        return ordinary or judge_by(None)
    roundoff = UNIT_ROUNDOFF[arithmetic or concrete.graph.dtype]
    pins = {name: _untied(value, roundoff) for name, value in runs[0].outputs.items() if is_float(value)}
    followed = judge_by(OracleReference(replace(concrete, pins=pins), arithmetic))
    if not followed.mismatches:
        followed.notes["path"] = "judged layer by layer, on the framework's own side of each kink"
        return followed
    # A compiler may round the exposed graph otherwise, and a tie may be shared, so a mere difference proves nothing.
    return (ordinary or judge_by(None)) if all(map(_may_be_a_kink, followed.mismatches)) else followed


def _may_be_a_kink(mismatch: Mismatch) -> bool:
    """A unit on the other side of its kink can zero part of a gradient, but not all of it."""
    partly_zero = mismatch.diagnosis == "zero-gradient" and WHOLLY_ZERO not in mismatch.causes
    return partly_zero or mismatch.diagnosis in ("wrong-value", "precision", "permuted")


def _untied(value: Array, roundoff: float) -> Array:
    """Break ties in favour of the first element, by subtracting less than one ulp from later ones."""
    ramp = np.linspace(0, roundoff / 4, value.size).reshape(value.shape)
    return np.asarray(widen(value) * (1 - np.sign(value) * ramp))
