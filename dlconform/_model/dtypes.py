"""Floating-point formats: their precision, their range, and rounding to them."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from dlconform._model.graph import Array

DTYPES = ("float32", "float64", "float16", "bfloat16")
_NUMPYS = ("float64", "float32", "float16")
UNIT_ROUNDOFF = {"float64": 2.0**-53, "float32": 2.0**-24, "tf32": 2.0**-11, "float16": 2.0**-11, "bfloat16": 2.0**-8}
LARGEST = {"bfloat16": (2 - 2.0**-7) * 2.0**127, **{name: float(np.finfo(name).max) for name in _NUMPYS}}
SMALLEST_NORMAL = {"bfloat16": 2.0**-126, **{name: float(np.finfo(name).tiny) for name in _NUMPYS}}


class Bfloat16(np.ndarray):  # type: ignore[type-arg, unused-ignore]
    """Marks a float32 array as read from a bfloat16 tensor, which NumPy cannot hold: `array.view(Bfloat16)`."""


def dtype_of(array: Array) -> str:
    return "bfloat16" if isinstance(array, Bfloat16) else _name_of(array.dtype)


@functools.lru_cache(maxsize=None)
def _name_of(dtype: Any) -> str:
    return str(dtype.name)  # NumPy builds the name anew on each use


def is_float(array: Array) -> bool:
    return array.dtype.kind == "f"


def storable(arithmetic: str) -> str:
    """A dtype whose values this arithmetic holds exactly."""
    return "float16" if arithmetic == "tf32" else arithmetic


def round_to(values: Any, dtype: str) -> Array:
    """The nearest values of `dtype`, stored as adapters receive them. Integers and booleans stay as they are."""
    array = np.asarray(values)
    if not is_float(array):
        return array
    with np.errstate(over="ignore"):
        if dtype != "bfloat16":
            return array.astype(dtype)
        import ml_dtypes  # takes up to a second, which would delay the start of every run

        return array.astype(ml_dtypes.bfloat16).astype(np.float32)


def stored_like(values: Any, template: Array) -> Array:
    dtype = dtype_of(template)
    rounded = np.asarray(round_to(values, dtype))
    return rounded.view(Bfloat16) if dtype == "bfloat16" else rounded


def widen(array: Array) -> Array:
    return np.array(array, np.float64) if is_float(array) else array
