"""Names the kind of fault in a wrong tensor, and says it in one sentence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dlconform._dtypes import UNIT_ROUNDOFF
from dlconform._graph import Array
from dlconform._judge.bounds import Bounds
from dlconform._judge.budget import rms

_EXCERPT = 8
_SLIGHT = 8
"""An error below this many budgets is no gross one."""
WHOLLY_ZERO = "the whole gradient is zero"


@dataclass(frozen=True)
class Finding:
    """One fault."""

    diagnosis: str
    message: str
    tensor: str = ""
    evidence: dict[str, Any] = field(default_factory=dict)
    key: tuple[str, str] | None = None
    """The field of the Run, and the name in it, of the wrong tensor."""
    bounds: Bounds | None = None


class Suspect(NamedTuple):
    """What the tensor would hold under one particular fault."""

    diagnosis: str
    bounds: Bounds
    explanation: str


def diagnose(
    label: str, actual: Array, bounds: Bounds, *, gradient: bool = False, suspects: Sequence[Suspect] = ()
) -> Finding:
    """The fault in `actual`, which has the right shape and which `bounds` does not admit."""
    excess = bounds.excess(actual)
    wrong = excess > 1
    if not wrong.any():
        return _diagnose_tie(label, actual, bounds)
    worst = _index(int(np.argmax(excess)), actual.shape)
    guilty = [(suspect.diagnosis, suspect.explanation) for suspect in suspects if suspect.bounds.admits(actual)]
    diagnosis, remark = guilty[0] if guilty else _classify(actual, bounds, excess, gradient)
    extent = f"{np.count_nonzero(wrong)} of {wrong.size} elements"
    extent += f", {_round(excess[worst])} x the budget" if np.isfinite(excess[worst]) else ""
    seen, right = _told_apart(actual[worst], bounds.value[worst])
    if bounds.hull and bounds.hull[0][worst] < bounds.hull[1][worst]:
        right = f"between {bounds.hull[0][worst]:.4g} and {bounds.hull[1][worst]:.4g}"
    message = f"{_element(label, worst)} is {seen}, should be {right} ({extent})" + (f"; {remark}" if remark else "")
    return Finding(diagnosis, message, label, _evidence(label, actual, bounds, worst), bounds=bounds)


def _classify(actual: Array, bounds: Bounds, excess: Array, gradient: bool) -> tuple[str, str]:
    wrong = excess > 1
    if not np.isfinite(actual[wrong]).all():
        return "non-finite", ""
    if gradient and not actual[wrong].any():
        return "zero-gradient", "" if actual.any() else WHOLLY_ZERO
    judged = np.isfinite(actual) & ~np.asarray(bounds.free)
    if bounds.hull:
        judged &= bounds.hull[0] == bounds.hull[1]
    got, right, budget = actual[judged], bounds.value[judged], bounds.budget[judged]
    significant = np.abs(right) > budget
    if wrong[judged].any() and np.count_nonzero(significant) > 1:
        unit = right / rms(right)
        factor = float(np.dot(got, unit) / np.dot(right, unit))
        if factor and (np.abs(got - factor * right) <= (budget + 2.0**-50 * abs(right)) * max(1, abs(factor))).all():
            return "scaled", f"every element is {_told_apart(factor, 1.0)[0]} times what it should be"
    # Within wide budgets, any two sets of similar values match once they are sorted.
    far_off = wrong[judged].any() and np.abs(got - right).max() > _SLIGHT * budget.max()
    if far_off and np.abs(np.sort(got) - np.sort(right)).max() <= budget.max():
        return "permuted", "the right values are in the wrong places"
    if wrong[judged].any() and (coarser := _coarser_format(got, right, budget)):
        return "precision", f"it is only as accurate as {coarser}"
    # A few budgets of a half format are no longer a matter of digits.
    size = np.abs(bounds.value[wrong]) + rms(right)
    slight = excess.max() < _SLIGHT and (excess[wrong] * bounds.budget[wrong] < size / 8).all()
    return ("precision" if slight else "wrong-value"), ""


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


def _diagnose_tie(label: str, actual: Array, bounds: Bounds) -> Finding:
    members, total = bounds.broken_tie(actual) or (np.ones(actual.shape, bool), math.nan)
    first = _index(int(np.argmax(members)), actual.shape)
    seen, right = _told_apart(actual[members].sum(), total)
    message = (
        f"{_element(label, first)} and the {np.count_nonzero(members) - 1} elements tied with it get {seen} in all, "
        f"should be {right} whichever of them win"
    )
    diagnosis = "wrong-value" if actual.any() else "zero-gradient"
    return Finding(diagnosis, message, label, _evidence(label, actual, bounds, first), bounds=bounds)


def _evidence(label: str, actual: Array, bounds: Bounds, worst: tuple[int, ...]) -> dict[str, Any]:
    leading, last = worst[:-2], zip(worst[-2:], actual.shape[-2:], strict=True)
    starts = [max(0, min(at - _EXCERPT // 2, size - _EXCERPT)) for at, size in last]
    window: Any = (*leading, *(slice(start, start + _EXCERPT) for start in starts))

    def rows(values: Array, digits: int) -> list[list[float | str]]:
        excerpt = np.atleast_2d(np.asarray(values)[window]).tolist()
        return [[float(f"{x:.{digits}g}") if math.isfinite(x) else str(x) for x in row] for row in excerpt]

    # At a kink, the valid value nearest to the actual one.
    expected = np.clip(np.nan_to_num(actual), *bounds.hull) if bounds.hull else bounds.value
    expected = bounds.value if bounds.broken_tie(actual) else expected
    digits = 9 if np.all(bounds.budget >= 1e-9 * np.abs(bounds.value)) else 17
    return {
        "tensor": label,
        "shape": list(actual.shape),
        "worst": list(worst),
        "origin": [*leading, *starts],
        "expected": rows(expected, digits),
        "actual": rows(actual, digits),
        "budget": rows(bounds.budget, 2),
    }


def _index(flat: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(position) for position in np.unravel_index(flat, shape))


def _element(label: str, index: tuple[int, ...]) -> str:
    return f"{label}[{','.join(map(str, index))}]" if index else label


def _told_apart(one: float, other: float) -> tuple[str, str]:
    """Both numbers, with enough digits to differ."""
    digits = max((n + 2 for n in range(2, 16) if f"{one:.{n}g}" == f"{other:.{n}g}"), default=4)
    return f"{one + 0.0:.{digits}g}", f"{other + 0.0:.{digits}g}"


def _round(ratio: float) -> str:
    return f"{ratio:.2g}" if not 10 <= ratio < 1e9 else f"{float(f'{ratio:.2g}'):,.0f}"
