"""Tells code that draws random numbers from code whose sums vary from run to run, as with atomic adds."""

from collections.abc import Callable

import numpy as np

from dlconform._compare.function import wide
from dlconform._compare.jitter import Precision, largest_change
from dlconform._compare.trusted import SECOND_RUN_BUDGETS
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float
from dlconform._model.graph import Array

_SEEDS = 4
_REPEATS = 4
_MARGIN = 8


def depends_on_seed(run: Callable[[int], Tensors], precision: Precision) -> bool:
    """Whether runs with other seeds differ by much more than runs with the same seed do."""
    first = run(0)
    for seed in range(1, 1 + _SEEDS):
        other = run(seed)
        if first.keys() != other.keys():
            return True
        changed = [name for name in first if not np.array_equal(first[name], other[name], equal_nan=True)]
        if not changed:
            continue
        if not all(_may_be_rounding(first[name], other[name], precision) for name in changed):
            return True
        repeats = [(base, run(each)) for base, each in ((first, 0), (other, seed)) for _ in range(_REPEATS)]
        for name in changed:
            noise = max(_gap(base[name], again.get(name)) for base, again in repeats)
            if _gap(first[name], other[name]) > _MARGIN * noise:
                return True
    return False


def _may_be_rounding(one: Array, other: Array, precision: Precision) -> bool:
    if not is_float(one) or one.shape != other.shape or (np.isfinite(one) != np.isfinite(other)).any():
        return False
    return precision.around(wide(one)).worst(wide(other)) <= SECOND_RUN_BUDGETS


def _gap(one: Array, other: Array | None) -> float:
    return float(largest_change(wide(one), [other]).max(initial=0.0))
