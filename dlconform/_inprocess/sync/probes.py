"""Changes one tensor of the source at a time, until its output plainly moves, and sees what the replica's does.

A tensor that is not pushed leaves the replica's output as it was to the last bit, however coarse its format.
"""

import contextlib
import functools
import math
import re
import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from dlconform._compare.function import norm
from dlconform._inprocess.errors import CallRaised
from dlconform._inprocess.sync import draws
from dlconform._inprocess.sync.pair import Push, Sizes, difference, distance, in_budgets, is_finite, largest
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import stored_like
from dlconform._model.graph import Array

_AMPLITUDES = (1, 4, 16, 64, 256)
# In budgets: the effect on the source's output that is enough, and the least that no rounding could hide.
_PLAIN = 8
_VISIBLE = 0.5
# A large change that has no effect, as of a key's bias under softmax, still moves roundings by up to this share.
_LEAST_BUDGET = 2e-4
_COARSE = 1e-3
_MOST_CONFIRMED = 8


def role_of(name: str) -> str:
    """What the same tensor of each layer has in common."""
    return re.sub(r"\d+", "", name)


@dataclass(frozen=True)
class Change:
    name: str
    amplitude: float
    rows: Array | None = None
    """A mask over one axis, if only those are changed."""
    axis: int = 0

    def of(self, values: Tensors) -> Tensors:
        old = values[self.name]
        new = draws.moved(old, np.random.default_rng(zlib.crc32(self.name.encode())), self.amplitude)
        if self.rows is not None:
            new = stored_like(np.where(self.rows.reshape(-1, *[1] * (old.ndim - 1 - self.axis)), new, old), old)
        return values | {self.name: new}


@dataclass(frozen=True)
class Response:
    """The replica's, to a change that the source's output showed."""

    probes: "Probes"
    change: Change
    is_missing: bool
    agrees: bool
    """Whether the outputs are within the noise of the unchanged weights. If not, they may be within their own."""
    error: float
    """How far it is from the source's, as a share of that."""
    resolution: float
    """The share of the change that could have been lost unseen."""

    def again(self) -> Push:
        return self.probes.base.pair.settled(self.change.of(self.probes.base.values), self.probes.base.inputs)


@dataclass
class Probes:
    base: Push
    flicker: Sizes
    """How much the replica's outputs vary by themselves, as with atomic adds."""
    _confirmed: int = 0
    _amplitudes: dict[object, float] = field(default_factory=dict)

    @functools.cached_property
    def budgets(self) -> Sizes:
        budgets = self.base.budgets(self.base.noise)
        return {name: max(budgets[name], _LEAST_BUDGET * largest(each)) for name, each in self.base.expected.items()}

    @property
    def is_coarse(self) -> bool:
        """Whether the replica's noise could hide a stale part of a tensor."""
        return any(self.budgets[name] > _COARSE * largest(each) for name, each in self.base.expected.items())

    def effect(self, change: Change) -> tuple[float, Tensors]:
        """On the source's outputs, in budgets, and those outputs. 0 if the values are outside the model's domain."""
        with contextlib.suppress(CallRaised):
            outputs = self.base.pair.expected(change.of(self.base.values), self.base.inputs)
            if is_finite(outputs):
                return in_budgets(distance(outputs, self.base.expected), self.budgets), outputs
        return 0.0, {}

    def reaches(self, name: str, rows: Array) -> bool:
        """Whether these rows have any effect on the source's outputs."""
        return any(self.effect(Change(name, each, rows))[0] for each in (_AMPLITUDES[2], -_AMPLITUDES[2]))

    def response(self, name: str, rows: Array | None = None, axis: int = 0) -> Response | None:
        """None if no change shows in the source's outputs."""
        # The same tensor of the layer before tells where to start.
        role = role_of(name), rows is None
        for least in dict.fromkeys([self._amplitudes.get(role, 1), 1]):
            tried = self._showing(Change(name, least, rows, axis))
            while tried:
                effect, change, expected = tried.pop()
                push = self._pushed(self.base.values, change, expected)
                # A half format overflows before the source does.
                if is_finite(push.actual) or change.amplitude == 1:
                    self._amplitudes[role] = change.amplitude
                    missing = self._is_unmoved(self.base, push) and self._stays_unmoved(change)
                    agrees = not push.outside(self.base.noise)
                    return Response(self, change, missing, agrees, self._error(push), min(1.0, 2 / effect))
        return None

    def _showing(self, least: Change) -> list[tuple[float, Change, Tensors]]:
        """Ever larger changes, each with its effect and the source's outputs."""
        found: list[tuple[float, Change, Tensors]] = []
        for amplitude in (each for each in _AMPLITUDES if each >= least.amplitude):
            change = replace(least, amplitude=amplitude)
            effect, expected = self.effect(change)
            # A larger change is only worth its noise if it shows much better.
            if effect > (1.5 * found[-1][0] if found else _VISIBLE):
                found.append((effect, change, expected))
            elif found or (not effect and amplitude > 1):
                break
            if effect >= _PLAIN:
                break
        return found

    def _pushed(self, values: Tensors, change: Change, expected: Tensors | None = None) -> Push:
        pair = self.base.pair
        # The change comes alone, since that of another tensor may refresh a copy of both.
        pair.write(values)
        pair.synchronize()
        if pair.settles:
            pair.push(values, self.base.inputs)
        return pair.push(change.of(values), self.base.inputs, expected)

    def _is_unmoved(self, before: Push, after: Push) -> bool:
        """Whether the replica's elements stayed where the source's moved."""
        theirs, moved, unmoved = difference(after.actual, before.actual), 0, 0
        for name, step in difference(after.expected, before.expected).items():
            mask = np.abs(step) > _VISIBLE * self.budgets[name]
            moved += int(np.count_nonzero(mask))
            unmoved += int(np.count_nonzero(np.abs(theirs[name][mask]) <= 2 * self.flicker[name]))
        return unmoved > 0.75 * moved or not moved

    def _stays_unmoved(self, change: Change) -> bool:
        """At weights nearby too. Rounding may have sent the replica's only token for an expert elsewhere."""
        if self._confirmed >= _MOST_CONFIRMED:
            return True
        for at, neighbour in enumerate(self.base.neighbours):
            if not self._is_unmoved(neighbour, self._pushed(self.base.jittered(at), change)):
                return False
        self._confirmed += 1
        return True

    def _error(self, push: Push) -> float:
        def size(steps: Tensors) -> float:
            return math.hypot(*(norm(step) / self.budgets[name] for name, step in steps.items()))

        if not is_finite(push.actual):
            return math.inf
        return size(difference(push.error, self.base.error)) / size(difference(push.expected, self.base.expected))
