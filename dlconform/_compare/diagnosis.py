"""Names the kind of fault in a wrong tensor, and measures it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dlconform._compare.jitter import rms
from dlconform._compare.tolerance import ExactIntegers, Tolerance
from dlconform._compare.wording import told_apart
from dlconform._model.dtypes import UNIT_ROUNDOFF, is_float
from dlconform._model.graph import Array
from dlconform._model.mismatch import MADE_FINITE, Cause, Deviation, Mismatch

_EXCERPT = 8
_SLIGHT = 8
"""An error of fewer budgets than this may be a loss of precision."""
WHOLLY_ZERO = Cause("wholly-zero", "the whole gradient is zero")

_MISPLACED = Cause("misplaced", "the right values are in the wrong places")


class Suspect(NamedTuple):
    """What the tensor would hold under one particular fault."""

    diagnosis: str
    tolerance: Tolerance
    cause: Cause


def diagnose(
    tensor: str, actual: Array, tolerance: Tolerance, *, gradient: bool = False, suspects: Sequence[Suspect] = ()
) -> Mismatch:
    """The fault in `actual`, which has the right shape and is outside `tolerance`."""
    excess = tolerance.excess(actual)
    if (excess > 1).any():
        deviation = worst_element(actual, tolerance, excess)
        guilty = (Mismatch(each.diagnosis, causes=(each.cause,)) for each in suspects if each.tolerance.admits(actual))
        mismatch = next(guilty, None) or (
            _classify_integers(actual, tolerance, excess > 1)
            if isinstance(tolerance, ExactIntegers)
            else _classify(actual, tolerance, excess, gradient)
        )
    else:
        deviation = _broken_tie(actual, tolerance)
        mismatch = Mismatch("wrong-value" if actual.any() else "zero-gradient", causes=(Cause("tie-total", ""),))
    evidence = _evidence(tensor, actual, tolerance, deviation.index)
    return replace(mismatch, tensor=tensor, deviation=deviation, evidence=evidence)


def worst_element(actual: Array, tolerance: Tolerance, excess: Array) -> Deviation:
    if isinstance(tolerance, ExactIntegers) and not is_float(actual):
        return _worst_integer(actual, tolerance, excess >= excess.max())
    at = _index(int(np.argmax(np.where(np.isfinite(actual), np.minimum(excess, 1e308), excess))), actual.shape)
    low, high = (float(end[at]) for end in tolerance.hull or (tolerance.value, tolerance.value))
    budget, wrong = float(tolerance.budget[at]), excess > 1
    numbers = wrong & np.isfinite(actual) & np.isfinite(tolerance.value) & (actual != tolerance.value)
    distance = float(np.abs(actual[numbers] - tolerance.value[numbers]).max(initial=0.0))
    return Deviation(
        at,
        float(actual[at]),
        float(tolerance.value[at]),
        (low - budget, high + budget),
        float(excess[at]),
        int(np.count_nonzero(wrong)),
        excess.size,
        finite_error=float(excess[numbers].max(initial=0.0)),
        relative=_relative(distance, tolerance),
        mask=wrong,
        subgradients=(low, high) if low < high else None,
    )


def _worst_integer(actual: Array, tolerance: Tolerance, wrong: Array) -> Deviation:
    distances = np.abs(actual[wrong].astype(object) - tolerance.value[wrong].astype(object))
    at = _index(int(np.flatnonzero(wrong)[np.argmax(distances)]), actual.shape)
    seen, right, relative = int(actual[at]), int(tolerance.value[at]), _relative(float(distances.max()), tolerance)
    counts = int(np.count_nonzero(wrong)), wrong.size
    return Deviation(at, seen, right, (right, right), math.inf, *counts, "elements", math.inf, relative, wrong)


def _classify_integers(actual: Array, tolerance: Tolerance, wrong: Array) -> Mismatch:
    got, right = actual[wrong], tolerance.value[wrong]
    if not np.isfinite(got).all():
        return Mismatch("non-finite")
    if np.array_equal(np.sort(got), np.sort(right)):
        return Mismatch("permuted", causes=(_MISPLACED,))
    error, size = np.abs(got.astype(object) - right.astype(object)).max(), np.abs(tolerance.value.astype(float)).max()
    for name in ("float64", "float32"):
        if size * UNIT_ROUNDOFF[name] >= 1 and error <= 8 * UNIT_ROUNDOFF[name] * size:
            cause = Cause(f"{name}-accuracy", f"it is only as accurate as {name}")
            return Mismatch("wrong-value", causes=(cause,))
    return Mismatch("wrong-value")


def _broken_tie(actual: Array, tolerance: Tolerance) -> Deviation:
    tied, total = tolerance.broken_tie(actual) or (np.arange(actual.size), math.nan)
    seen, budget = float(actual.flat[tied].sum()), float(tolerance.budget.flat[tied].sum())
    members = np.isin(np.arange(actual.size), tied).reshape(actual.shape)
    first, error = _index(int(tied[0]), actual.shape), abs(seen - total) / budget if budget else math.inf
    allowed = total - budget, total + budget
    deviation = Deviation(first, seen, total, allowed, error, tied.size, actual.size, tied=tuple(tied.tolist()))
    return replace(
        deviation, finite_error=error, relative=_relative(abs(seen - total) / tied.size, tolerance), mask=members
    )


def _relative(distance: float, tolerance: Tolerance) -> float:
    sizes = np.abs(np.asarray(tolerance.hull or tolerance.value, np.float64)) + tolerance.budget
    largest = float(np.where(np.isfinite(sizes), sizes, 0.0).max(initial=0.0))
    return distance / largest if largest else math.inf if distance else 0.0


def _classify(actual: Array, tolerance: Tolerance, excess: Array, gradient: bool) -> Mismatch:
    wrong = excess > 1
    if not np.isfinite(actual[wrong]).all():
        return Mismatch("non-finite")
    if not np.isfinite(tolerance.value[wrong]).all():
        return Mismatch("wrong-value", causes=(MADE_FINITE,))
    if (actual == tolerance.value)[wrong].all():
        return Mismatch("wrong-value", causes=(Cause("zero-sign", "the zero has the wrong sign"),))
    if gradient and not actual[wrong].any():
        return Mismatch("zero-gradient", causes=() if actual.any() else (WHOLLY_ZERO,))
    judged = np.isfinite(actual) & np.isfinite(tolerance.value) & ~np.asarray(tolerance.free)
    if tolerance.hull:
        judged &= tolerance.hull[0] == tolerance.hull[1]
    got, right, budget = actual[judged], tolerance.value[judged], tolerance.budget[judged]
    significant = np.abs(right) > budget
    if wrong[judged].any() and np.count_nonzero(significant) > 1:
        unit = right / rms(right)
        factor = float(np.dot(got, unit) / np.dot(right, unit))
        # A factor near 1 can absorb one element that is barely wrong, so it must explain most of the error.
        room = (budget + 2.0**-50 * abs(right)) * max(1, abs(factor)) * min(1, excess[judged].max() / 2)
        if factor and (np.abs(got - factor * right) <= room).all():
            cause = Cause("one-factor", f"every element is {told_apart(factor, 1.0)[0]} times what it should be")
            return Mismatch("scaled", scale=factor, causes=(cause,))
    # Within wide budgets, any two sets of similar values match once they are sorted.
    far_off = wrong[judged].any() and np.abs(got - right).max() > _SLIGHT * budget.max()
    if far_off and np.abs(np.sort(got) - np.sort(right)).max() <= budget.max():
        return Mismatch("permuted", causes=(_MISPLACED,))
    if wrong[judged].any() and (coarser := _coarser_format(got, right, budget)):
        return Mismatch("precision", causes=(Cause(f"{coarser}-accuracy", f"it is only as accurate as {coarser}"),))
    # In a half format, a few budgets are already a large part of the value.
    size = np.abs(tolerance.value[wrong]) + rms(right)
    slight = excess.max() < _SLIGHT and (excess[wrong] * tolerance.budget[wrong] < size / 8).all()
    return Mismatch("precision" if slight else "wrong-value")


def _coarser_format(got: Array, right: Array, budget: Array) -> str:
    """The format whose rounding would explain the errors: they are small, and all over the tensor."""
    error, size = np.abs(got - right), np.abs(right) + rms(right)
    relative = float(np.max(error / size)) if size.all() else math.inf
    nonzero = np.abs(right) > budget
    widespread = np.count_nonzero(error[nonzero] > budget[nonzero] / 4) > max(1, 0.6 * np.count_nonzero(nonzero))
    if relative < 256 * UNIT_ROUNDOFF["float32"] and (budget < UNIT_ROUNDOFF["float32"] * size).all():
        return "float32"
    fitting = [name for name in ("float16", "bfloat16") if relative < 8 * UNIT_ROUNDOFF[name]]
    return fitting[0] if fitting and widespread else ""


def _evidence(label: str, actual: Array, tolerance: Tolerance, worst: tuple[int, ...]) -> dict[str, Any]:
    leading, last = worst[:-2], zip(worst[-2:], actual.shape[-2:], strict=True)
    starts = [max(0, min(at - _EXCERPT // 2, size - _EXCERPT)) for at, size in last]
    window: Any = (*leading, *(slice(start, start + _EXCERPT) for start in starts))

    def rows(values: Array, digits: int) -> list[list[float | str]]:
        excerpt = np.atleast_2d(np.asarray(values)[window]).tolist()
        if not is_float(values):  # as text where a JSON number would be rounded
            return [[int(x) if abs(x) <= 2**53 else str(x) for x in row] for row in excerpt]
        return [[float(f"{x:.{digits}g}") if math.isfinite(x) else str(x) for x in row] for row in excerpt]

    # At a kink, the valid value nearest to the actual one.
    expected = np.clip(np.nan_to_num(actual), *tolerance.hull) if tolerance.hull else tolerance.value
    expected = tolerance.value if tolerance.broken_tie(actual) else expected
    digits = 9 if np.all(tolerance.budget >= 1e-9 * np.abs(tolerance.value)) else 17
    return {
        "tensor": label,
        "shape": list(actual.shape),
        "worst": list(worst),
        "origin": [*leading, *starts],
        "expected": rows(expected, digits),
        "actual": rows(actual, digits),
        "budget": rows(tolerance.budget, 2),
    }


def _index(flat: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(position) for position in np.unravel_index(flat, shape))
