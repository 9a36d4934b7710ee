"""Judges one run's gradients: by differences where the function is smooth, and by both sides where it has a kink."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dlconform._compare.comparison import wrong_form
from dlconform._compare.diagnosis import diagnose
from dlconform._compare.differences.probes import DifferenceReference
from dlconform._compare.differences.search import DIRECTIONS, PATTERNLESS, GradientComparison
from dlconform._compare.function import wide
from dlconform._compare.numpy_function import NumpyFunction, NumpyReference
from dlconform._compare.trusted import TrustedReference
from dlconform._model.dtypes import dtype_of
from dlconform._model.mismatch import Cause, Mismatch

Examine = Callable[[DifferenceReference, str], GradientComparison]


class GradientCheck:
    def __init__(self, plain: TrustedReference, examine: Examine, exact: NumpyFunction | None = None) -> None:
        """`examine` chooses the directions. Differences are taken of `exact` if it is given."""
        self.plain, self._examine, self._exact = plain, examine, exact
        self.differences = self._differences(plain)
        self.kinked: set[str] = set()

    def judge(self, name: str) -> GradientComparison:
        claim, point, label = self.plain.run.gradients[name], self.plain.function.values[name], f"d/d{name}"
        if claim is not None and (malformed := wrong_form(label, claim, point.shape, [dtype_of(point)])):
            return GradientComparison(malformed)
        comparison = self._examine(self.differences, name)
        if comparison.mismatch and claim is not None and claim.any() and self.plain.is_chaotic():
            return GradientComparison()
        if claim is None:
            missing = Mismatch("missing-gradient", f"{label} is None, but the output depends on {name}", label)
            return replace(comparison, mismatch=comparison.mismatch and missing)
        if comparison.mismatch and np.count_nonzero(claim) == 1 and (scaled := self._scaled(name, comparison.mismatch)):
            return GradientComparison(scaled)
        if self.plain.is_kinked(name, 3 if comparison.mismatch else 1):
            return self._at_kink(name, comparison)
        if comparison.is_undecided and not self.plain.is_negligible(name):
            return self._from_nearby(name, comparison)  # the example may lie on the edge of the domain
        return comparison

    def _from_nearby(self, name: str, here: GradientComparison) -> GradientComparison:
        there = self._examine(self._off_kinks, name) if self._off_kinks else here
        mismatch = there.mismatch and there.mismatch.when("at a point near the example")
        if self._off_kinks and not self._off_kinks.claims[name].any() and name in self.kinked:
            tolerance = self.differences.tolerance  # the side on which it loses a tie
            there = replace(there, resolution=tolerance, scale_resolution=tolerance)
        return replace(there, mismatch=mismatch, coverage=f"{there.coverage}, at a point nearby")

    def _at_kink(self, name: str, here: GradientComparison) -> GradientComparison:
        """Any mixture of the gradients on all sides is valid, provided that those are right."""
        sides = self.plain.subgradients(name)
        if sides is None or self._off_kinks is None:
            return here
        wrong = here.mismatch.deviation.mask if here.mismatch and here.mismatch.deviation else None
        flickers = self.plain.flickers(name) if wrong is not None else np.False_
        if wrong is not None and (flickers & wrong if flickers.shape == wrong.shape else flickers).any():
            return here
        self.kinked.add(name)
        claim = wide(self.plain.run.gradients[name])
        if here.mismatch and (sides.excess(claim) > 1).any():
            return here
        there = self._from_nearby(name, here)
        if there.mismatch:
            return there
        if np.isfinite(claim).all() and sides.broken_tie(claim):
            return GradientComparison(diagnose(f"d/d{name}", claim, replace(sides, free=True), gradient=True))
        return there

    def _scaled(self, name: str, mismatch: Mismatch) -> Mismatch | None:
        """One number is wrong by a factor if it is wrong by the same factor at another point."""
        if mismatch.diagnosis not in PATTERNLESS or self._off_kinks is None:
            return None
        here, there = _factor(mismatch), _factor(self._examine(self._off_kinks, name).mismatch)
        if not abs(here - there) < min(abs(here - 1) / 50, 1e-3 * abs(here)):
            return None
        cause = Cause("one-factor", f"it is {here:.4g} times what it should be, here and nearby")
        return replace(mismatch, diagnosis="scaled", scale=here, causes=(cause,))

    @functools.cached_property
    def _off_kinks(self) -> DifferenceReference | None:
        nudged = self.plain.nudged()
        return self._differences(nudged) if nudged else None

    def _differences(self, plain: TrustedReference) -> DifferenceReference:
        return DifferenceReference(plain, NumpyReference(self._exact, plain) if self._exact else None)


def _factor(mismatch: Mismatch | None) -> float:
    """The ratio of the worst element to its right value."""
    worst = mismatch.deviation if mismatch else None
    return worst.actual / worst.expected if worst and worst.expected and worst.unit != DIRECTIONS else math.nan
