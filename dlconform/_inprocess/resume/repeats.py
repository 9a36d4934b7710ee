"""Where runs of training differ: two that never stop, by themselves, and a resumed one from its original."""

import functools
import math
from dataclasses import dataclass

from dlconform._compare.function import norm, wide
from dlconform._inprocess.resume.reading import Reading, differing, gap, mismatch
from dlconform._inprocess.resume.training import History, Training
from dlconform._model.dtypes import is_float
from dlconform._model.mismatch import Mismatch

DECISIVE = ("tensor", "number", "generator")
"""The kinds of item that training is judged by. The others count only if one of these goes wrong."""
# Runs that differ by more than this share of what training changes do not differ by rounding.
_ROUNDING = 0.01


@dataclass
class Repeats:
    training: Training
    first: History

    @functools.cached_property
    def trained(self) -> set[str]:
        """The paths that steps change."""
        start = self.first.moments[0].state
        return {path for moment in self.first.moments.values() for path in differing(start, moment.state)}

    @functools.cached_property
    def noise(self) -> dict[str, float]:
        """By path, where there is any. It takes a second run, so it is asked for only once two have differed."""
        one, other = self.first.last, self._second.last
        gaps = {path: gap(one.get(path), other.get(path)) for path in differing(one, other)}
        # A plain number that no two runs share is likely to be a time.
        return gaps | {path: math.inf for path in gaps if path in one and one[path].kind == "number"}

    def diverged(self, actual: History, expected: History) -> list[Mismatch]:
        """In the end, beyond rounding and noise."""
        got, right = actual.last, expected.last
        paths = [x for x in differing(right, got) if x in self.trained and (right.get(x) or got[x]).kind in DECISIVE]
        paths = [path for path in paths if mismatch(path, got, right, 0.0)]
        return [each for path in paths if (each := mismatch(path, got, right, self.noise.get(path, 0.0)))]

    def are_far_apart(self) -> bool:
        def travelled(one: Reading, other: Reading) -> float:
            return norm(wide([norm(wide(one[path].values) - other[path].values) for path in paths]))

        readings = start, end, again = self.first.moments[0].state, self.first.last, self._second.last
        shapes = {x: {each[x].values.shape if x in each else None for each in readings} for x in start}
        paths = [
            x for x, item in start.items() if item.kind == "tensor" and len(shapes[x]) == 1 and is_float(item.values)
        ]
        return travelled(end, again) > _ROUNDING * travelled(start, end)

    @functools.cached_property
    def _second(self) -> History:
        return self.training.straight()


@dataclass
class Resumption:
    """A run that saves and goes on, and one that starts from what it saved."""

    repeats: Repeats
    at: int
    original: History
    resumed: History

    @functools.cached_property
    def diverged(self) -> list[Mismatch]:
        return self.repeats.diverged(self.resumed, self.original)

    @functools.cached_property
    def unloaded(self) -> list[str]:
        """What differs right after the load."""
        return self._differing(self.at)

    @functools.cached_property
    def persisting(self) -> list[str]:
        """Less what the next step mends, as it does a gradient or a cache."""
        still = set(self._differing(self.at + 1))
        return [path for path in self.unloaded if path in still]

    @functools.cached_property
    def lasting(self) -> list[str]:
        """What training changes, and never mends. It may take long to show in the weights, as a schedule does."""
        last = self.original.last
        wrong = set(differing(last, self.resumed.last)) & self.repeats.trained
        paths = [x for x in self.persisting if x in wrong and x in last and last[x].kind in DECISIVE]
        return [path for path in paths if last[path].kind != "number" or self._is_wrong_number(path)]

    def _is_wrong_number(self, path: str) -> bool:
        return bool(mismatch(path, self.resumed.last, self.original.last, 0.0)) and path not in self.repeats.noise

    def _differing(self, done: int) -> list[str]:
        return differing(self.original.moments[done].state, self.resumed.moments[done].state)
