"""The slope of a function along one line, from its values alone, with an error bar that is measured too.

No one step suits every function, so the steps form a ladder. Extrapolated differences on neighbouring rungs
disagree by truncation at the top and by rounding noise at the bottom, and the slope is read where they agree best.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

_SAFETY = 4.0
_RESOLVED = 0.1
_ALIKE = 1e-5
_MOST_RUNGS = 48
_STEEPER = 2.5
"""A short step that moves the outputs this many times faster than a long one has crossed a jump."""


class Change(NamedTuple):
    """What a step does to the function. NaN outside its domain."""

    amount: float
    noise: float
    """The least that rounding the outputs can contribute."""
    moved: bool = True
    distance: float = 0.0
    """How far the outputs move, in norm. Their changes may cancel in `amount`."""


class Estimate(NamedTuple):
    """A slope, with its error."""

    value: float
    error: float
    jump: float = 0.0
    """Half the difference between the slopes on either side. Anything between them is a valid subgradient."""
    step: float = 0.0

    @property
    def bar(self) -> float:
        return self.error + self.jump


UNKNOWN = Estimate(0.0, math.inf)


class StepLadder:
    """Central differences along one direction, at steps that grow by a fixed ratio."""

    def __init__(self, change: Callable[[float], Change], smallest: float, largest: float, ratio: float) -> None:
        """`ratio` should not be a power of two, or the steps' rounding errors would be correlated."""
        self._change = change
        self._ratio = ratio
        count = min(_MOST_RUNGS, max(4, math.ceil(math.log(min(largest / smallest, 1e300), ratio))))
        self.steps = [smallest * ratio**rung for rung in range(count)]
        self._seen: dict[int, tuple[Change, Change]] = {}

    def agreeing_step(self, claim: float, tolerance: float, hint: float) -> float | None:
        """A step at which the slope is `claim`. The search starts at `hint`, so a right claim costs two evaluations."""

        def within(rung: int, limit: float) -> bool:
            noise = max(side.noise for side in self._sides(rung)) / self.steps[rung]
            return noise <= limit and abs(self._odd(rung) - claim) <= limit

        order = self._nearest(hint)
        for rung in order:
            # Of many steps one may agree by chance, so any but the first needs a neighbour's support.
            neighbours = (other for other in order if abs(other - rung) == 1)
            if within(rung, tolerance) and (
                rung == order[0] or any(within(each, 2 * tolerance) for each in neighbours)
            ):
                return self.steps[rung]
        return None

    def central(self, step: float) -> Estimate:
        """The central difference on the rung nearest to `step`. Its error is only that of rounding the outputs."""
        rung = self._nearest(step)[0]
        noise = max(side.noise for side in self._sides(rung))
        return Estimate(self._odd(rung), noise / self.steps[rung], abs(self._even(rung)), self.steps[rung])

    def agrees_on_one_side(self, claim: float, tolerance: float) -> bool:
        """Whether the function jumps or ends at the point, and `claim` is its slope on the other side."""

        def holds(rung: int, side: int) -> bool:
            slopes = [
                sign * each.amount / self.steps[rung] for sign, each in zip((1, -1), self._sides(rung), strict=True)
            ]
            return abs(slopes[side] - claim) <= 2 * tolerance and not abs(slopes[1 - side] - claim) <= 1e3 * tolerance

        return any(
            holds(rung, side) and holds(rung + 1, side) for rung in range(len(self.steps) - 1) for side in (0, 1)
        )

    def is_constant(self, longest: float) -> bool:
        """Whether no step up to `longest` changes the function at all."""
        return not any(map(self._moved, range(self._nearest(longest)[0] + 1)))

    def jumps_within(self, longest: float, usual: float, roundings: float, least: float) -> bool:
        """Whether a step up to `longest` moves the outputs far more, for its length, than the step `usual` does.

        A move counts if it exceeds so many `roundings` of the outputs by `least`.
        """
        rung = self._nearest(usual or self.steps[0])[0]
        gain = max(side.distance for side in self._sides(rung)) / self.steps[rung]
        return any(
            side.distance > max(roundings * side.noise + least, _STEEPER * gain * step)
            for rung, step in enumerate(self.steps)
            if step <= longest
            for side in self._sides(rung)
        )

    def estimates(self, typical: float) -> list[Estimate]:
        """The slopes that the values support, tightest first. A function may have one at each scale, as stairs do."""
        rungs = self._extrapolated()
        alive = [estimate for rung, estimate in rungs.items() if self._moved(rung)]
        plateaus: list[Estimate] = []
        for estimate in alive:
            if estimate.bar > _RESOLVED * (abs(estimate.value) + typical):
                continue
            apart = estimate.bar + _ALIKE * abs(estimate.value)
            if not plateaus or abs(estimate.value - plateaus[-1].value) > apart + plateaus[-1].bar:
                plateaus.append(estimate)
            elif estimate.bar < plateaus[-1].bar:
                plateaus[-1] = estimate
        scale = max([typical, *(abs(estimate.value) for estimate in plateaus or alive)])
        plateaus += self._flat(scale / 100 if alive else math.inf)
        return sorted(plateaus, key=lambda each: each.bar) or [min(alive, key=lambda each: each.bar, default=UNKNOWN)]

    def _nearest(self, step: float) -> list[int]:
        return sorted(range(len(self.steps)), key=lambda rung: abs(math.log(self.steps[rung] / step)))

    def _flat(self, widest: float) -> list[Estimate]:
        """Zero, if small steps change nothing, and not merely because the output's rounding swallows them."""
        still = next((rung for rung in range(len(self.steps)) if self._moved(rung)), len(self.steps))
        if not still:
            return []
        step, floor = self.steps[still - 1], self._floor()
        error = _SAFETY * floor / step
        is_stair = still < len(self.steps) and any(abs(side.amount) > 64 * floor for side in self._sides(still))
        return [Estimate(0.0, min(error, widest), 0.0, step)] if error <= widest or is_stair else []

    def _extrapolated(self) -> dict[int, Estimate]:
        """Richardson extrapolations by rung. The noise seen at smaller steps also counts toward a rung's error."""
        ratio, noise = self._ratio, self._floor()
        odd, even = ([part(rung) for rung in range(len(self.steps))] for part in (self._odd, self._even))
        slopes = [(ratio**2 * fine - coarse) / (ratio**2 - 1) for fine, coarse in pairwise(odd)]
        jumps = [(ratio * fine - coarse) / (ratio - 1) for fine, coarse in pairwise(even)]
        estimates = {}
        for rung in range(1, len(slopes)):
            drift = abs(slopes[rung] - slopes[rung - 1]) + abs(jumps[rung] - jumps[rung - 1]) / 2
            if not math.isfinite(drift):
                break
            noise = max(noise, drift * self.steps[rung - 1])
            error = max(drift, _SAFETY * noise / self.steps[rung])
            if rung > 1:  # one sample says little about noise
                estimates[rung] = Estimate(slopes[rung], error, abs(jumps[rung]), self.steps[rung + 1])
        return estimates

    def _floor(self) -> float:
        sides = [side for rung in range(len(self.steps)) for side in self._sides(rung)]
        return max(side.noise for side in [side for side in sides if side.moved and side.noise] or sides)

    def _moved(self, rung: int) -> bool:
        return any(side.moved for side in self._sides(rung))

    def _odd(self, rung: int) -> float:
        ahead, behind = self._sides(rung)
        return (ahead.amount - behind.amount) / (2 * self.steps[rung])

    def _even(self, rung: int) -> float:
        ahead, behind = self._sides(rung)
        return (ahead.amount + behind.amount) / (2 * self.steps[rung])

    def _sides(self, rung: int) -> tuple[Change, Change]:
        if rung not in self._seen:
            self._seen[rung] = self._change(self.steps[rung]), self._change(-self.steps[rung])
        return self._seen[rung]
