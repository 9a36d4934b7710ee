"""The table of dtypes, and how arrays hold their values."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlconform._model.graph import Array


@dataclass(frozen=True)
class DType:
    least: float
    largest: float
    """Finite. Both ends are exact ints in an integer type."""
    digits: int
    """The bits of a float's significand, or of an integer's magnitude."""
    smallest_normal: float = 0.0
    has_infinity: bool = False

    def holds(self, values: Array) -> Array:
        """Which of the values lie in its range."""
        return np.asarray((values >= self.least) & (values <= self.largest))


def _float(digits: int, least_exponent: int, largest: float, has_infinity: bool = True) -> DType:
    return DType(-largest, largest, digits, 2.0**least_exponent, has_infinity)


DTYPE_TABLE = {
    "float32": _float(24, -126, (2 - 2.0**-23) * 2.0**127),
    "float64": _float(53, -1022, (2 - 2.0**-52) * 2.0**1023),
    "float16": _float(11, -14, 65504.0),
    "bfloat16": _float(8, -126, (2 - 2.0**-7) * 2.0**127),
    "float8_e4m3fn": _float(4, -6, 448.0, has_infinity=False),
    "float8_e5m2": _float(3, -14, 57344.0),
    "float8_e4m3fnuz": _float(4, -7, 240.0, has_infinity=False),
    "float8_e5m2fnuz": _float(3, -15, 57344.0, has_infinity=False),
    **{f"int{bits}": DType(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, bits - 1) for bits in (64, 32, 16, 8)},
    **{f"uint{bits}": DType(0, 2**bits - 1, bits) for bits in (64, 32, 16, 8)},
    "bool": DType(0, 1, 1),
}
ALL_DTYPES = tuple(DTYPE_TABLE)
FLOATS = tuple(name for name, each in DTYPE_TABLE.items() if each.smallest_normal)
FLOAT8 = tuple(name for name in FLOATS if name.startswith("float8"))
DTYPES = tuple(name for name in FLOATS if name not in FLOAT8)
"""The floats that operators compute in. The 8-bit ones are only cast to and from."""
SIGNED = tuple(name for name in ALL_DTYPES if name.startswith("int"))
INTEGERS = (*SIGNED, *(name for name in ALL_DTYPES if name.startswith("uint")))
INTEGRAL = (*INTEGERS, "bool")
NUMBERS = (*DTYPES, *INTEGERS)
NUMBERS_AND_BOOL = (*NUMBERS, "bool")

UNIT_ROUNDOFF = {"tf32": 2.0**-11, **{name: 2.0 ** -DTYPE_TABLE[name].digits for name in FLOATS}}
LARGEST = {name: DTYPE_TABLE[name].largest for name in FLOATS}
SMALLEST_NORMAL = {name: DTYPE_TABLE[name].smallest_normal for name in FLOATS}


class Bfloat16(np.ndarray):  # type: ignore[type-arg, unused-ignore]
    """Marks a float32 array as read from a bfloat16 tensor, which NumPy cannot hold: `array.view(Bfloat16)`."""


_MARKS = {"bfloat16": Bfloat16, **{name: type(name, (np.ndarray,), {}) for name in FLOAT8}}
_MARKED = {mark: name for name, mark in _MARKS.items()}
EMULATED = tuple(_MARKS)
"""The floats that NumPy lacks. Their values travel as float32."""


def marked(array: Array, dtype: str = "") -> Array:
    """The values of a tensor of `dtype`, by default the array's own. Those of an EMULATED one become marked float32."""
    mark = _MARKS.get(dtype or dtype_of(array))
    return np.asarray(array, np.float32).view(mark) if mark else array


def dtype_of(array: Array) -> str:
    return _MARKED.get(type(array)) or _name_of(array.dtype)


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
    with np.errstate(over="ignore", invalid="ignore"):
        if dtype not in EMULATED:
            return array.astype(dtype)
        import ml_dtypes  # takes up to a second, which would delay the start of every run

        return array.astype(getattr(ml_dtypes, dtype)).astype(np.float32)


def stored_like(values: Any, template: Array) -> Array:
    dtype = dtype_of(template)
    return marked(round_to(values, dtype), dtype)


def widen(array: Array) -> Array:
    return np.array(array, np.float64) if is_float(array) else array
