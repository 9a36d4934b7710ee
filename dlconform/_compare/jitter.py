"""Error budgets, derived from the dtype and from the case's own conditioning. docs/method.md has the reasoning."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive
from autograd.tracer import getval, isbox
from numpy.random import Generator

from dlconform._cases.dimensions import is_elementwise
from dlconform._compare.tolerance import Tolerance
from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.dtypes import FLOAT8, LARGEST, SMALLEST_NORMAL, UNIT_ROUNDOFF, is_float, widen
from dlconform._model.graph import Array, Graph, Shape
from dlconform._oracle.evaluation import evaluate
from dlconform._oracle.registry import SUBJECTS, Subject
from dlconform._oracle.types import coarsest_float

# Half formats accumulate in float32 in any sound kernel, and in float64 the oracle's own rounding counts too.
ROUNDINGS = {"float64": 128, "float32": 64, "tf32": 16, "float16": 16, "bfloat16": 8} | dict.fromkeys(FLOAT8, 2)
# Below this, a value is taken for a masked attention score, whose size says nothing of its neighbours' rounding.
MASKED = -5e3


@dataclass(frozen=True)
class Precision:
    """The accuracy and the range to expect of a computation."""

    relative: float
    largest: float
    smallest: float
    floor: float = 0.0
    roundings: int = 0
    """How many roundings `relative` is, in a half format. Whole tensors are then held to fewer. Else 0."""

    @classmethod
    def of(cls, concrete: ConcreteCase, arithmetic: str = "") -> "Precision":
        digits = coarsest_float(concrete.graph, arithmetic)
        stored = digits if digits in LARGEST else concrete.graph.dtype
        slacks = [slack for op in concrete.graph.ops if (slack := SUBJECTS[op].slack) and not slack._when]
        factor = max((slack.factor for slack in slacks), default=1.0)
        floor = max((slack.floor for slack in slacks), default=0.0)
        roundings = 0 if digits in ("float32", "float64") else ROUNDINGS[digits]
        relative = ROUNDINGS[digits] * UNIT_ROUNDOFF[digits] * factor
        # A sound kernel may add one term after another, and the roundings of the partial sums then add in squares.
        relative += math.sqrt(_longest_sum(concrete.graph)) * min(UNIT_ROUNDOFF[digits], UNIT_ROUNDOFF["float32"])
        return cls(relative, LARGEST[stored], SMALLEST_NORMAL[stored], floor, roundings)

    @classmethod
    def of_dtype(cls, dtype: str) -> "Precision":
        return cls(ROUNDINGS[dtype] * UNIT_ROUNDOFF[dtype], LARGEST[dtype], SMALLEST_NORMAL[dtype])

    def budget(self, reference: Array, seed_scale: float = 0.0) -> Array:
        """Per element. `seed_scale` is the size of what a derivative was seeded with: saturated tails round to 0."""
        size = np.where(np.isfinite(reference), np.abs(reference), 0.0)
        typical = rms(np.where(self.holds(reference), size, 0.0))
        floor = self.floor * (seed_scale or 1.0) + seed_scale / 4
        return np.asarray(self.relative * size + self.relative * (typical + floor) + self.smallest)

    def around(self, reference: Array, seed_scale: float = 0.0) -> Tolerance:
        return Tolerance(reference, self.budget(reference, seed_scale), ~np.isfinite(reference), largest=self.largest)

    def holds(self, reference: Array) -> Array:
        """Which elements are far from overflow. The others must not widen their neighbours' budgets."""
        return np.asarray(np.abs(reference) < self.largest**0.9)


def _longest_sum(graph: Graph) -> int:
    """The longest axis, if it may be summed over and has more terms than ROUNDINGS allows for. Otherwise 0."""
    longest = max((size for shape in graph.shapes.values() for size in shape), default=0)
    # In a network, the jitter between its layers covers the widths that networks have.
    if longest < (2**16 if graph.nodes[1:] else 2**12):
        return 0
    sums_nothing = len({*graph.shapes.values()}) == 1 and all(is_elementwise(SUBJECTS[op]) for op in graph.ops)
    return 0 if sums_nothing else longest


def rms(values: Array) -> float:
    peak = float(np.abs(values).max(initial=0.0))
    return peak * float(np.sqrt(np.mean(np.square(values / peak, dtype=np.float64)))) if peak else 0.0


def size_of_terms(value: Array) -> Array:
    """What a computed value is accurate relative to. A sum may have cancelled, but a zero is a branch's constant."""
    typical = rms(np.where(value > MASKED, value, 0.0))
    return np.where(np.isfinite(value) & (value != 0), np.abs(value) + typical / 4, 0.0)


def signed_noise(rng: Generator, shape: Shape, least: float = 0.5) -> Array:
    """Random signs, with magnitudes from `least` to 1."""
    values = rng.uniform(least - 1, 1 - least, shape)
    return np.asarray(values + np.copysign(least, values))


def largest_change(value: Array, others: Iterable[Array | None], so_far: Array | None = None) -> Array:
    """Per element, the largest finite distance from `value` to any of the others that has its shape."""
    largest = np.zeros(value.shape) if so_far is None else so_far
    for other in others:
        if other is not None and np.shape(other) == value.shape:
            with np.errstate(invalid="ignore"):
                largest = np.maximum(largest, np.nan_to_num(np.abs(np.subtract(other, value, dtype=float)), posinf=0.0))
    return np.asarray(largest)


def jittered(concrete: ConcreteCase, size: float, pair: int) -> Iterator[tuple[Tensors, Tensors]]:
    """Two evaluations, with every leaf, intermediate value and intermediate gradient off by about `size`.

    The two go opposite ways, so one of them crosses any kink that rounding could cross.
    """
    aligned = pair == 1 and any(slack._aligned for op in concrete.graph.ops if (slack := SUBJECTS[op].slack))
    for sign in (1.0, -1.0):
        shake = _Shaker(np.random.default_rng(pair), sign * size)
        with np.errstate(over="ignore"):
            leaves = {
                name: value * (1 + sign * size / 2 if aligned else shake.factors(value)) if is_float(value) else value
                for name, value in concrete.leaves.items()
            }
        # A zero in a fresh bias or in a program's input can leave a value on a kink, where either slope is right.
        free = concrete.call.wrt if concrete.is_generated and concrete.graph.nodes[1:] else concrete.graph.params
        for name in (name for name in free if not leaves[name].all()):
            leaves[name] = np.where(leaves[name] == 0, shake.noise(leaves[name]) * size, leaves[name])
        # A gradient that sums many cotangents is wrong relative to them, and need not depend on any leaf.
        cotangents = {name: widen(g) * (1 + shake.noise(g) / 4) for name, g in concrete.call.cotangents.items()}
        call = replace(concrete.call, cotangents=cotangents)
        yield evaluate(replace(concrete, call=call), leaves, shake.between_nodes if concrete.graph.nodes[1:] else None)


@dataclass(frozen=True)
class _Shaker:
    rng: Generator
    size: float

    def noise(self, like: Any) -> Array:
        return np.asarray(self.size * signed_noise(self.rng, np.shape(like)))

    def factors(self, like: Any) -> Array:
        return 1 + self.noise(like)

    def between_nodes(self, subject: Subject, value: Any, inputs: list[Any]) -> Any:
        if len(inputs) == 1 and isbox(inputs[0]) and np.shape(inputs[0]) == np.shape(value):
            # A slope such as 1 - tanh(x) ** 2 is only accurate relative to 1, and earlier layers scale its error up.
            value = value + (inputs[0] - getval(inputs[0])) * (self.noise(value) / 4 * (getval(value) != 0))
        return _disturb(value, self.noise(value), self.noise(value) / 4)


@primitive  # type: ignore[untyped-decorator, unused-ignore]
def _disturb(value: Array, noise: Array, backward_noise: Array) -> Array:
    return np.asarray(value + noise * size_of_terms(value)) if is_float(np.asarray(value)) else value


defvjp(_disturb, lambda ans, value, noise, backward_noise: lambda g: g * (1 + backward_noise))
