"""Chooses the directions along which a gradient is checked, and names the fault once one of them fails."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dlconform._compare.diagnosis import diagnose
from dlconform._compare.differences.probes import DifferenceReference, Probe
from dlconform._compare.function import norm
from dlconform._compare.tolerance import Tolerance
from dlconform._model.graph import Array
from dlconform._model.mismatch import Mismatch

ALWAYS_SINGLY = 128
DIRECTIONS = "directions"
_SAMPLE = 16
_FEWEST_GROUPS = 8
_LEAST_JUMP = 0.01
"""As a share of the outputs. A smaller one may be the rounding of a coarser format inside the function."""
# An error can hide in the error bar and in the difference's own error. In a group, part of it may cancel as well.
_HIDDEN_SINGLY, _HIDDEN_IN_GROUPS = 2.0, 4.0
PATTERNLESS = ("wrong-value", "precision")


@dataclass(frozen=True)
class GradientComparison:
    """The outcome for one gradient."""

    mismatch: Mismatch | None = None
    resolution: float = math.inf
    """The least error of any shape that would have shown, as a share of the gradient's norm."""
    scale_resolution: float = math.inf
    """The same for an error by one common factor."""
    coverage: str = ""

    @property
    def is_undecided(self) -> bool:
        """Whether nothing showed, and a gradient that is off by a fifth might not have shown either."""
        return not self.mismatch and not self.scale_resolution < 0.2


class DirectionSearch:
    """Searches for a direction along which one gradient is wrong."""

    def __init__(self, differences: DifferenceReference, name: str) -> None:
        self.differences, self.name = differences, name
        self.claim = differences.claims[name]
        self.movable = differences.function.movable(name)
        self.elements = np.flatnonzero(self.movable & np.isfinite(self.claim))
        self._scale_resolution = math.inf
        self._hidden: list[float] = []
        """For each group that held, the norm of the error that could hide in it."""

    def elementwise(self, most_groups: int, doubtful: Array | None = None) -> GradientComparison:
        """Check every element: alone if there are at most `most_groups`, else in groups. `doubtful` ones go first."""
        total, rng = len(self.elements), self.differences.rng
        # An all-zero gradient claims the same slope in every direction, so a few directions are enough.
        count = min(total, max(most_groups, _FEWEST_GROUPS) if self.claim.any() else _FEWEST_GROUPS)
        mismatch = (
            self._first_fault([] if doubtful is None else list(doubtful[:, None]))
            or self._non_finite()
            or self._first_fault([self.elements], aligned=True)
        )
        if count > 1 and not mismatch:
            self._hidden.clear()
            mismatch = self._first_fault(np.array_split(rng.permutation(self.elements), count))
        hidden = math.hypot(*self._hidden) * (_HIDDEN_SINGLY if count >= total else _HIDDEN_IN_GROUPS)
        size = norm(self.claim)
        coverage = "each element alone" if count >= total else f"every element, in {count} groups"
        if left_out := np.count_nonzero(self.movable) - total:
            coverage += f", except {left_out} without a finite derivative"
        return GradientComparison(mismatch, hidden / size if size else math.inf, self._scale_resolution, coverage)

    def _first_fault(self, groups: list[Array], aligned: bool = False) -> Mismatch | None:
        for group in groups:
            if len(group) and not self._holds(probe := self._probe(group, aligned), aligned):
                return self._explain(probe)
        return None

    def _holds(self, probe: Probe, aligned: bool) -> bool:
        differences = self.differences
        if differences.agrees(probe, "" if aligned else self.name):
            bar = differences.tolerance * max(abs(probe.claim), probe.typical)
        elif estimate := differences.fitting(probe):
            bar = max(estimate.bar, abs(probe.claim - estimate.value))
        elif differences.is_blurred(probe) or self._is_across_jumps(probe):
            bar = abs(probe.claim - probe.nearest.value) + probe.nearest.bar
        else:
            return False
        weights = probe.direction[self.name][1]
        self._hidden.append((bar + probe.budget) * math.sqrt(weights.size) / norm(weights))
        # A half format's steps are long, so some difference may agree with a wrong factor by the function's bend.
        if differences.is_coarse and aligned:
            bar = max(bar, abs(probe.claim - probe.nearest.value) + probe.nearest.error)
        if probe.claim and (aligned or not differences.is_coarse):
            self._scale_resolution = min(self._scale_resolution, (bar + probe.budget) / abs(probe.claim))
        return True

    def _is_across_jumps(self, probe: Probe) -> bool:
        """In a large group some element always crosses a jump, so an element that misses is judged alone."""
        if len(probe.direction[self.name][0]) == 1:
            return self.differences.crosses_jumps(probe, _LEAST_JUMP)
        if not self.differences.crosses_jumps(probe, _LEAST_JUMP / 10):
            return False
        single = self._narrowed(probe)
        return bool(self.differences.fitting(single)) or self._is_across_jumps(single)

    def _non_finite(self) -> Mismatch | None:
        """NaN and infinity are faults only where the function has a finite derivative."""
        suspects = np.flatnonzero(self.movable & ~np.isfinite(self.claim))
        outputs = self.differences.plain.run.outputs
        if not suspects.size or any(np.isnan(outputs[name]).any() for name in self.differences.function.cotangents):
            return None
        suspects = suspects[~self.differences.plain.overflows(self.name).ravel()[suspects]]
        probes = [self._probe(np.array([index])) for index in self.differences.rng.permutation(suspects)[:_SAMPLE]]

        def is_smooth(probe: Probe) -> bool:
            # Rounding flattens a tip, as that of acos(cos(x)), for about the square root of the roundoff.
            if probe.ladder.is_constant(4 * math.sqrt(self.differences.roundoff)):
                return True
            best, *others = probe.ladder.estimates(probe.typical)
            fits = self.differences.precision.holds(best.value / probe.direction[self.name][1])
            return bool(fits.all()) and not others and best.bar <= (abs(best.value) + probe.typical) / 20 + probe.budget

        return self._diagnose_elements([probe for probe in probes if is_smooth(probe)])

    def _explain(self, refuted: Probe) -> Mismatch:
        """Diagnose by single elements if their differences are accurate enough, and else by directions."""
        rng = self.differences.rng
        largest = self.elements[np.argsort(-np.abs(self.claim[self.elements]))[: _SAMPLE // 2]]
        whole = len(self.elements) <= ALWAYS_SINGLY
        sample = self.elements if whole else np.concatenate([largest, rng.permutation(self.elements)[: _SAMPLE // 2]])
        singles = [self._probe(np.array([index])) for index in np.unique(sample)]
        mismatch = self._diagnose_elements(singles) or self._diagnose_elements([*singles, self._narrowed(refuted)])
        if mismatch and mismatch.diagnosis not in PATTERNLESS:
            return mismatch
        groups = [group for group in np.array_split(rng.permutation(self.elements), 3) if len(group)]
        by_directions = self._diagnose_directions([refuted, *(self._probe(group, aligned=True) for group in groups)])
        return mismatch if mismatch and (whole or by_directions.diagnosis != "scaled") else by_directions

    def _narrowed(self, probe: Probe) -> Probe:
        """Bisect a failing group down to one element."""
        indices, weights = probe.direction[self.name]
        if len(indices) == 1:
            return probe

        middle = len(indices) // 2
        halves = (
            self.differences.probe({self.name: (indices[part], weights[part])}) for part in np.s_[:middle, middle:]
        )
        first = next(halves)
        return self._narrowed(
            next(halves) if self.differences.agrees(first, self.name) or self.differences.fitting(first) else first
        )

    def _diagnose_elements(self, probes: list[Probe]) -> Mismatch | None:
        tolerance = self.differences.at_elements(self.name, probes)
        actual = np.asarray(self.claim, np.float64).reshape(tolerance.value.shape)
        if tolerance.admits(actual):
            return None
        mismatch = self._diagnose(f"d/d{self.name}", actual, tolerance)
        return _counting(mismatch, len(probes), "elements probed") if np.any(tolerance.free) else mismatch

    def _diagnose_directions(self, probes: list[Probe]) -> Mismatch:
        label, claims = f"d/d{self.name} along direction", np.array([probe.claim / probe.length for probe in probes])
        mismatch = self._diagnose(label, claims, self.differences.along(probes))
        return replace(_counting(mismatch, len(probes), DIRECTIONS), tensor=f"d/d{self.name}", label=label)

    def _diagnose(self, label: str, actual: Array, tolerance: Tolerance) -> Mismatch:
        """A pattern across elements is only as sharp as the least accurate of them, so also try a looser tolerance."""
        mismatch = diagnose(label, actual, tolerance, gradient=True)
        loose = replace(tolerance, budget=tolerance.budget + self.differences.tolerance * np.abs(tolerance.value))
        if mismatch.diagnosis in PATTERNLESS and not loose.admits(actual):
            pattern = diagnose(label, actual, loose, gradient=True)
            return mismatch if pattern.diagnosis in PATTERNLESS else pattern
        return mismatch

    def _probe(self, indices: Array, aligned: bool = False) -> Probe:
        return self.differences.probe(self.differences.direction(self.name, indices, aligned))


def _counting(mismatch: Mismatch, total: int, unit: str) -> Mismatch:
    return replace(mismatch, deviation=mismatch.deviation and replace(mismatch.deviation, total=total, unit=unit))
