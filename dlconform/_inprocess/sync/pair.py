"""A source, its replica and the push between them, as a function from weights to what both compute."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dlconform._compare.comparison import compare
from dlconform._compare.jitter import Precision
from dlconform._compare.tolerance import Tolerance
from dlconform._inprocess.access import StateAccess
from dlconform._inprocess.backends import reseed
from dlconform._inprocess.errors import called
from dlconform._inprocess.interface import InProcessBackend
from dlconform._inprocess.program import Arguments
from dlconform._inprocess.progress import Progress
from dlconform._inprocess.state import Snapshot
from dlconform._inprocess.sync import draws
from dlconform._inprocess.sync.outputs import arrays_in
from dlconform._inprocess.sync.source import Weight
from dlconform._model.concrete import Tensors
from dlconform._model.mismatch import Mismatch

Sizes = dict[str, float]
"""A number for each output."""
_NEIGHBOURS = 4
_FEW_ELEMENTS = 16
_MARGIN = 2


@dataclass
class Pair:
    backend: InProcessBackend
    access: StateAccess
    source: Callable[..., Any]
    replica: Callable[..., Any]
    sync: Callable[[], object]
    models: Mapping[str, Sequence[Any]]
    """Those that `source` and `replica` hold, by side."""
    arguments: Arguments
    inputs: Tensors
    state: Snapshot
    """The objects among the arguments, such as a KV cache. They are put back before each pass."""
    progress: Progress
    rtol: float
    weights: dict[str, Weight] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    """The replica's name for each output that is compared. Empty until both have run."""
    seeded: bool = True
    rewrites: bool = False
    """Whether the user's code changes the source a little, so that each write must be whole."""
    settles: bool = False
    """Whether a second sync changes the replica, so that a push may show the one before it."""

    def write(self, values: Tensors) -> None:
        for name, weight in self.weights.items():
            weight.held = None if self.rewrites else weight.held
            weight.write(values[name])

    def synchronize(self) -> None:
        with self.access.callers_mode():
            called("sync", self.sync)

    def expected(self, values: Tensors, inputs: Tensors | None = None) -> Tensors:
        """The source's outputs at these weights. The replica is not told."""
        self.write(values)
        outputs = self._forward("source", self.source, inputs)
        return {name: outputs[name] for name in self.outputs or outputs}

    def actual(self, inputs: Tensors | None = None) -> Tensors:
        """The replica's outputs as it stands."""
        return self.renamed(self._forward("replica", self.replica, inputs))

    def renamed(self, outputs: Tensors) -> Tensors:
        """The replica's, under the source's names."""
        return {name: outputs[theirs] for name, theirs in self.outputs.items()} if self.outputs else outputs

    def push(self, values: Tensors, inputs: Tensors | None = None, expected: Tensors | None = None) -> "Push":
        # The source runs last, as after an optimizer's step: its pass may refresh what `sync` reads.
        self.write(values)
        self.synchronize()
        actual = self.actual(inputs)
        return Push(self, values, inputs, expected or self.expected(values, inputs), actual)

    def settled(self, values: Tensors, inputs: Tensors | None = None) -> "Push":
        if self.settles:
            self.push(values, inputs)
        return self.push(values, inputs)

    def _forward(self, side: str, function: Callable[..., Any], changes: Tensors | None) -> Tensors:
        self.progress.tick()
        self.state.restore()
        values, given = self.inputs | (changes or {}), self._given
        fresh = {
            name: np.array(x) if isinstance(given[name], np.ndarray) else self.access.like(given[name], x)
            for name, x in values.items()
        }
        inputs, keywords = self.arguments.filled(fresh)
        if self.seeded:
            reseed(self.backend, 0)
        with self.access.inference(self.models[side]):
            return arrays_in(self.access, called(side, function, *inputs, **keywords))

    @functools.cached_property
    def _given(self) -> dict[str, Any]:
        return self.arguments.leaves(lambda leaf: True)


@dataclass
class Push:
    """What source and replica computed after one sync.

    A replica's format cannot be told from outside, so its rounding noise is measured: the weights are jittered and
    pushed again. That draws each rounding error anew, and changes the error of a fault by under a hundredth.
    """

    pair: Pair
    values: Tensors
    inputs: Tensors | None
    expected: Tensors
    actual: Tensors

    @functools.cached_property
    def neighbours(self) -> list["Push"]:
        few = min(each.size for each in self.expected.values()) < _FEW_ELEMENTS
        pushes = (self.pair.settled(self.jittered(at), self.inputs) for at in range(_NEIGHBOURS * (1 + few)))
        # Their weights can be drawn again, and each set is as large as the model.
        return [Push(self.pair, {}, self.inputs, each.expected, each.actual) for each in pushes]

    def jittered(self, index: int) -> Tensors:
        rng = np.random.default_rng(index)
        return {name: draws.jittered(values, rng) for name, values in self.values.items()}

    @functools.cached_property
    def noise(self) -> Sizes:
        """How far rounding moves an element of each output."""
        changes = [distance(each.error, self.error) for each in self.neighbours]
        return {name: max(each[name] for each in changes) for name in self.expected}

    @functools.cached_property
    def error(self) -> Tensors:
        return difference(self.actual, self.expected)

    def tolerances(self, noise: Sizes) -> Iterator[tuple[str, Tolerance]]:
        for name, expected in self.expected.items():
            spread = _MARGIN * noise[name] + self.pair.rtol / 2 * largest(expected)
            yield name, Precision.of_dtype("float32").around(expected).widened(np.full(expected.shape, spread))

    def budgets(self, noise: Sizes) -> Sizes:
        return {name: float(tolerance.budget.max()) for name, tolerance in self.tolerances(noise)}

    def outside(self, noise: Sizes) -> Mismatch | None:
        found = (compare(name, self.actual[name], tolerance) for name, tolerance in self.tolerances(noise))
        return next(filter(None, found), None)

    def mismatch(self, known: Sizes | None = None) -> Mismatch | None:
        """Its own noise costs several pushes, so that which is `known` from other weights is tried first."""
        known = known or dict.fromkeys(self.expected, 0.0)
        if not self.outside(known):
            return None
        noise = {name: max(known[name], each) for name, each in self.noise.items()}
        # Rounding may send a token to another expert at these very weights, but not at all that are near.
        return self.outside(noise) if all(each.outside(noise) for each in self.neighbours) else None


def difference(one: Tensors, other: Tensors) -> Tensors:
    """Zero where the shapes differ, which is a mismatch of its own."""
    return {
        name: one[name] - each if one[name].shape == each.shape else np.zeros(each.shape)
        for name, each in other.items()
    }


def distance(one: Tensors, other: Tensors) -> Sizes:
    return {name: largest(each) for name, each in difference(one, other).items()}


def largest(values: Any) -> float:
    """Among the finite elements."""
    return float(np.abs(values[np.isfinite(values)]).max(initial=0.0))


def in_budgets(sizes: Sizes, budgets: Sizes) -> float:
    return max(size / budgets[name] for name, size in sizes.items())


def is_finite(outputs: Tensors) -> bool:
    return all(np.isfinite(each).all() for each in outputs.values())
