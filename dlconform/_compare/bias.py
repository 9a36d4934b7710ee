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

_SHARED_ROUNDINGS = 3.0
"""Roundings that all elements may share, such as those of a constant factor or of a normalizer."""
_RMS_ROUNDINGS = 6.0
_STANDARD_ERRORS = 3.0
_FEWEST_ELEMENTS = 6
_MOST_AMPLIFICATION = 4.0
"""An element that jitter moves by more budgets is ill-conditioned or near a kink, and its error is no mere rounding."""


@dataclass(frozen=True)
class Fit:
    """The least-squares fit of errors to the reference. The first three are shares of the reference's size."""

    bias: float = 0.0
    standard_error: float = 0.0
    rms_error: float = 0.0
    excess: float = 0.0
    """Above 1 is wrong."""


def whole_tensor_fault(reference: Reference, key: Key, actual: Array, admitted: Tolerance) -> Mismatch | None:
    """The fault of a tensor whose elements all lie within the tolerance `admitted`, if it has one."""
    narrow = reference.narrowest(key)
    is_extreme = reference.concrete and reference.concrete.extreme  # its elements have no common scale
    if not reference.precision.roundings or not narrow.budget.any() or is_extreme:
        return None
    judged = np.isfinite(actual) & ~np.asarray(narrow.free | admitted.free) & (np.abs(narrow.value) > narrow.budget)
    judged &= admitted.hull[0] == admitted.hull[1] if admitted.hull else True
    if _fit(reference, narrow, actual, judged).excess <= 1:
        return None
    # Jitter moves a well-conditioned result by about one budget. One that moves further amplifies each rounding too.
    amplification = reference.spread(key, reference.jitter_pairs[-1]) / narrow.budget
    judged &= amplification <= _MOST_AMPLIFICATION
    fit = _fit(reference, narrow, actual, judged, max(1.0, rms(amplification[judged])))
    return None if fit.excess <= 1 else _mismatch(reference.label(key), actual, narrow, judged, fit)


def _fit(reference: Reference, narrow: Tolerance, actual: Array, judged: Array, amplification: float = 1.0) -> Fit:
    if np.count_nonzero(judged) < _FEWEST_ELEMENTS:
        return Fit()
    # In budgets, so that no single large element decides.
    right, error = (each[judged] / narrow.budget[judged] for each in (narrow.value, actual - narrow.value))
    bias, rms_error = float(error @ right / (right @ right)), rms(error) / rms(right)
    residual = rms(error - bias * right) / rms(right)
    standard_error = residual / math.sqrt(right.size - 1)
    # A budget allows that many roundings of the element, and as many of its like.
    rounding = amplification / (2 * reference.precision.roundings * rms(right))
    # Noise that keeps a tensor's norm also shrinks the fitted scale, by less than its square.
    excess = (abs(bias) - _STANDARD_ERRORS * standard_error - residual**2) / _SHARED_ROUNDINGS
    # Inside a graph, one rounding that crosses a kink adds noise to every gradient before it.
    if reference.concrete and not reference.concrete.graph.nodes[1:]:
        ordinary = np.sort(np.abs(error))[: -math.ceil(error.size / 8)]  # single elements have their own budgets
        excess = max(excess, rms(ordinary) / rms(right) / _RMS_ROUNDINGS)
    return Fit(bias, standard_error, rms_error, excess / rounding)


def _mismatch(label: str, actual: Array, narrow: Tolerance, judged: Array, fit: Fit) -> Mismatch:
    """Each element gets the budget under which the tensor's error would just pass, so that the worst can be named."""
    share = rms((actual - narrow.value)[judged] / narrow.budget[judged]) / fit.excess
    budget = np.where(judged, share, 1.0) * narrow.budget
    mismatch = diagnose(label, actual, replace(narrow, budget=budget, free=~judged))
    if abs(fit.bias) > _STANDARD_ERRORS * fit.standard_error and abs(fit.bias) > fit.rms_error / 2:
        cause = Cause("biased", f"the tensor as a whole is {1 + fit.bias:.4g} times what it should be")
        return replace(mismatch, diagnosis="scaled", scale=1 + fit.bias, causes=(cause,))
    cause = Cause("noisy", f"the tensor's rms error is {fit.rms_error:.2%}, more than rounding explains")
    return replace(mismatch, diagnosis="precision", scale=None, causes=(cause,))
