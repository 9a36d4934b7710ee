"""The values that one tensor may hold."""

import functools
import math
from dataclasses import dataclass, field, replace

import numpy as np

from dlconform._model.dtypes import DTYPE_TABLE, dtype_of, is_float, widen
from dlconform._model.graph import Array


@dataclass(frozen=True)
class Tolerance:
    value: Array
    budget: Array
    free: Array | bool = False
    """Elements that may hold anything, since the right value is undefined or beyond float64."""
    may_overflow: Array | bool = False
    """Elements that may be NaN or infinite, but are judged if they are not."""
    hull: tuple[Array, Array] | None = None
    """The least and greatest subgradient, where there are kinks."""
    totals: list[tuple[Array, float]] = field(default_factory=list)
    largest: float = math.inf
    """The format's largest number. An element whose budget reaches past it may be infinite, with its own sign."""
    undefined: Array | bool = False
    """Those of the free elements that the frameworks' documentation leaves open."""
    may_be_nan: Array | bool = False
    """Elements that may be NaN, but are judged if they are not."""
    signed: Array | bool = False
    """Zeros that must have the right sign."""

    @classmethod
    def exactly(cls, value: Array) -> "Tolerance":
        value = np.asarray(value)
        return (cls if is_float(value) else ExactIntegers)(widen(value), np.zeros(value.shape))

    def comparable(self, actual: Array) -> Array:
        """In a type that holds its values."""
        with np.errstate(invalid="ignore"):  # a signalling NaN
            return np.asarray(actual, np.float64)

    def excess(self, actual: Array) -> Array:
        """Each element's error, in budgets. Above 1 is wrong."""
        low, high = self.hull or (self.value, self.value)
        with np.errstate(all="ignore"):
            error = np.maximum(np.maximum(low - actual, actual - high), 0.0)
            excess = np.where(error == 0, 0.0, np.where(np.isnan(error), np.inf, error / self.budget))
            rounds_up = np.where(actual > 0, high + self.budget, self.budget - low) > self.largest
        overflowed = self.may_overflow | (np.isinf(actual) & rounds_up & np.isfinite(self.value))
        excess = np.where(np.isfinite(actual), np.nan_to_num(excess, nan=np.inf, posinf=np.inf), np.inf)
        excess = np.where(overflowed & ~np.isfinite(actual), 0.0, excess)
        same = (actual == self.value) | (np.isnan(actual) & (np.isnan(self.value) | self.may_be_nan))
        if np.any(self.signed):
            excess = np.where(self.signed & same, np.inf, excess)
            same &= ~(self.signed & (np.signbit(actual) != np.signbit(self.value)))
        return np.where(self.free | same, 0.0, excess)

    def worst(self, actual: Array) -> float:
        """The largest excess. Most tensors are plainly within their budgets, which takes less work to see."""
        if self.hull is None and not np.any(self.signed):
            with np.errstate(all="ignore"):
                error = np.abs(actual - self.value)
                largest = float((error / self.budget).max(initial=0.0)) if error.any() else 0.0
            if largest <= 1 and not np.any(self.free):
                return largest
        return float(self.excess(actual).max(initial=0.0))

    def broken_tie(self, actual: Array) -> tuple[Array, float] | None:
        """The flat indices of tied elements that share out the wrong total, and the right one."""
        for members, total in self.totals:
            if abs(actual.flat[members].sum() - total) > self.budget.flat[members].sum():
                return members, total
        return None

    def admits(self, actual: Array) -> bool:
        return self.worst(actual) <= 1 and self.broken_tie(actual) is None

    def is_void(self, noise: float) -> bool:
        """Whether zeros would pass, although the right answer is more than the reference's own rounding `noise`."""
        return self._largest_hidden > noise or bool(self.value.size and np.all(self.undefined))

    @functools.cached_property
    def _largest_hidden(self) -> float:
        """The largest element, if all lie within their budgets of zero."""
        size = np.where(self.free, 0.0, np.abs(self.value))
        return float(size.max(initial=0.0)) if (size <= self.budget).all() else 0.0

    def widened(self, spread: Array) -> "Tolerance":
        """With room for twice the change that jitter causes."""
        return replace(self, budget=self.budget + 2.0 * spread)

    def added_to(self, start: float, times: int, relative: float) -> "Tolerance":
        """The tolerance of a buffer that held `start` before this tensor was added `times` times."""
        return replace(
            self,
            value=start + times * self.value,
            budget=times * self.budget + relative * abs(start),
            hull=self.hull and (start + times * self.hull[0], start + times * self.hull[1]),
            totals=[(members, start * members.size + times * total) for members, total in self.totals],
        )


class ExactIntegers(Tolerance):
    """Integers or Booleans, compared in their own type. float64 cannot tell apart those beyond 2**53."""

    def comparable(self, actual: Array) -> Array:
        return np.asarray(actual)

    def excess(self, actual: Array) -> Array:
        return np.where(self.free | (actual == self.value), 0.0, np.inf)

    def worst(self, actual: Array) -> float:
        return float(self.excess(actual).max(initial=0.0))

    def is_void(self, noise: float) -> bool:
        return bool(self.value.size and np.all(self.undefined))

    def in_width_of(self, actual: Array) -> "ExactIntegers":
        """Where a framework may choose a narrower type, what overflows in that is undefined."""
        undefined = self.undefined | ~DTYPE_TABLE[dtype_of(actual)].holds(self.value)
        return replace(self, free=self.free | undefined, undefined=undefined)
