"""Estimates how long a run still takes."""

from collections import Counter
from collections.abc import Iterable, Mapping

from dlconform._model.target import Cost

# Seconds for a check, as the default run has them. The more checks are timed, the more only their ratios matter.
_USUAL = {Cost.LOW: 0.006, Cost.MEDIUM: 0.03, Cost.HIGH: 0.15}
_FEWEST_TO_ESTIMATE = 100
_START_UP_SECONDS = 60
"""The first checks wait for imports and compilers, so they are weighed against this much at the usual pace."""


class Pace:
    """A target's own checks say most about its others. Until it has run some, its cost stands in."""

    def __init__(self, costs: Mapping[str, Cost], targets: Iterable[str]) -> None:
        """`targets` has the target of each check to come."""
        self._usual = {name: _USUAL[cost] for name, cost in costs.items()}
        self._planned = Counter(name for name in targets if name in costs)
        self._done: Counter[str] = Counter()
        self._seconds = dict.fromkeys(costs, 0.0)

    def add(self, target: str, seconds: float) -> None:
        if target in self._planned:
            self._done[target] += 1
            self._seconds[target] += seconds

    def seconds_left(self, elapsed: float) -> float | None:
        """`elapsed` is the time since the first check began, in which several workers may have run."""
        timed = sum(self._seconds.values())
        if self._done.total() < _FEWEST_TO_ESTIMATE or not timed:
            return None
        usual = sum(self._usual[name] * count for name, count in self._done.items())
        slowness = (timed + _START_UP_SECONDS) / (usual + _START_UP_SECONDS)

        def each(name: str) -> float:
            prior = _FEWEST_TO_ESTIMATE * self._usual[name] * slowness
            return (self._seconds[name] + prior) / (self._done[name] + _FEWEST_TO_ESTIMATE)

        return sum(count * each(name) for name, count in (self._planned - self._done).items()) * elapsed / timed
