"""Judges a half-precision tensor as a whole. docs/method.md has the reasoning.

One element's budget must allow for bad luck, and is several percent in bfloat16. Rounding errors have no common sign,
so a tensor's scale and its rms error are known far better than any one element.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dlconform._compare.diagnosis import diagnose
from dlconform._compare.jitter import rms
from dlconform._compare.reference import Reference
from dlconform._compare.tolerance import Tolerance
from dlconform._model.graph import Array
from dlconform._model.mismatch import Cause, Key, Mismatch

_SHARED_ROUNDINGS = 3.5
"""Roundings that all elements may share, such as those of a constant factor or of a normalizer."""
_RMS_ROUNDINGS = 6.0
_STANDARD_ERRORS = 3.0
_FEWEST_ELEMENTS = 6


@dataclass(frozen=True)
class Fit:
    """The least-squares fit of errors to the reference. All three are shares of the reference's size."""

    bias: float
    standard_error: float
    rms_error: float


def whole_tensor_fault(reference: Reference, key: Key, actual: Array, admitted: Tolerance) -> Mismatch | None:
    """The fault of a tensor whose elements all lie within the tolerance `admitted`, if it has one."""
    narrow, roundings = reference.narrowest(key), reference.precision.roundings
    if not roundings or not narrow.budget.any():
        return None
    judged = np.isfinite(actual) & ~np.asarray(narrow.free) & (np.abs(narrow.value) > narrow.budget)
    judged &= admitted.hull[0] == admitted.hull[1] if admitted.hull else True
    if np.count_nonzero(judged) < _FEWEST_ELEMENTS:
        return None
    # In budgets, so that no single large element decides.
    right, error = (each[judged] / narrow.budget[judged] for each in (narrow.value, actual - narrow.value))
    fit = _fit(right, error)
    rounding = 1 / (2 * roundings * rms(right))  # a budget allows that many for the element, and as many for its like
    if _excess(fit, rounding) <= 1:
        return None
    # Jitter moves a well-conditioned result by about one budget. One that moves further amplifies each rounding too.
    amplification = rms(reference.spread(key, reference.jitter_pairs[-1])[judged] / narrow.budget[judged])
    excess = _excess(fit, rounding * max(1.0, amplification))
    return None if excess <= 1 else _mismatch(reference.label(key), actual, narrow, judged, fit, excess)


def _fit(right: Array, error: Array) -> Fit:
    bias = float(error @ right / (right @ right))
    return Fit(bias, rms(error - bias * right) / rms(right) / math.sqrt(right.size - 1), rms(error) / rms(right))


def _excess(fit: Fit, rounding: float) -> float:
    certain_bias = abs(fit.bias) - _STANDARD_ERRORS * fit.standard_error
    return max(certain_bias / _SHARED_ROUNDINGS, fit.rms_error / _RMS_ROUNDINGS) / rounding


def _mismatch(label: str, actual: Array, narrow: Tolerance, judged: Array, fit: Fit, excess: float) -> Mismatch:
    """Each element gets the budget under which the tensor's error would just pass, so that the worst can be named."""
    budget = (
        np.where(judged, rms((actual - narrow.value)[judged] / narrow.budget[judged]) / excess, 1.0) * narrow.budget
    )
    mismatch = diagnose(label, actual, replace(narrow, budget=budget, free=~judged))
    if abs(fit.bias) > _STANDARD_ERRORS * fit.standard_error and abs(fit.bias) > fit.rms_error / 2:
        cause = Cause("biased", f"the tensor as a whole is {1 + fit.bias:.4g} times what it should be")
        return replace(mismatch, diagnosis="scaled", scale=1 + fit.bias, causes=(cause,))
    cause = Cause("noisy", f"the tensor's rms error is {fit.rms_error:.2%}, more than rounding explains")
    return replace(mismatch, diagnosis="precision", scale=None, causes=(cause,))
