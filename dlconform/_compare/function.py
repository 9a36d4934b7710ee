"""A function from arrays to arrays: all that the references need to know of a user's code."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from dlconform._compare.jitter import Precision, rms
from dlconform._model.call import Call, Run
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import DTYPES, UNIT_ROUNDOFF, dtype_of
from dlconform._model.graph import Array


@dataclass(frozen=True, kw_only=True)
class ArrayFunction(ABC):
    """A function, and the point at which it is checked."""

    values: Tensors
    """Every tensor among the arguments, and a model's parameters."""
    wrt: tuple[str, ...]
    cotangents: Tensors = field(default_factory=dict)
    deep: bool = False
    """Whether it is a whole model, which has many kinks inside and is slow to run."""
    arithmetic: str = ""
    """The coarsest format that it computes in, as under autocast, where that is known."""
    overwritten: tuple[str, ...] = ()
    """The inputs that it may write to, and the outputs whose cotangents its backward pass may write to."""

    @abstractmethod
    def run(self, changes: Tensors | None = None, **options: Any) -> Run:
        """A forward and a backward pass, with `changes` in place of some values. `options` are fields of the Call."""

    def forward(self, changes: Tensors | None = None) -> Tensors:
        return self.run(changes, cotangents={}).outputs

    def call(self, **options: Any) -> Call:
        return replace(Call(self.values, self.cotangents, self.wrt), **options)

    def at(self, changes: Tensors) -> Self:
        return replace(self, values=self.values | changes)

    def movable(self, name: str) -> Array:
        """A flat mask of the elements that have a derivative to check."""
        return np.isfinite(self.values[name]).ravel()

    @functools.cached_property
    def dtype(self) -> str:
        """The coarsest among its arithmetic, the outputs and the differentiated tensors."""
        arrays = [*self.cotangents.values(), *(self.values[name] for name in self.wrt)]
        return coarsest([self.arithmetic, *map(dtype_of, arrays)]) or "float32"

    @functools.cached_property
    def precision(self) -> Precision:
        return Precision.of_dtype(self.dtype)


def coarsest(dtypes: Iterable[str]) -> str:
    """The floating-point format with the fewest digits. Empty if there is none."""
    return max((each for each in dtypes if each in DTYPES), key=UNIT_ROUNDOFF.__getitem__, default="")


def wide(array: Any) -> Array:
    return np.asarray(array, np.float64)


def size_of(array: Array) -> float:
    """The root mean square of the finite elements."""
    return norm(array) / math.sqrt(int(np.count_nonzero(np.isfinite(array))) or 1)


def dot(one: Array, other: Array) -> float:
    """In float64, without a float64 copy of either."""
    return float(np.einsum("i,i", np.ravel(np.asarray(one)), np.ravel(np.asarray(other)), dtype=np.float64))


def projection(array: Array, onto: Array) -> float:
    """The factor by which `onto` comes nearest to `array`, over the elements that are finite in both."""
    finite = np.isfinite(array) & np.isfinite(onto)
    array, onto = (array, onto) if finite.all() else (array[finite], onto[finite])
    return dot(array, onto) / (norm(onto) ** 2 or math.inf)


def norm(array: Array) -> float:
    """The Euclidean norm of the finite elements."""
    flat = np.ravel(np.asarray(array))
    if flat.dtype in (np.float32, np.float64):
        with np.errstate(all="ignore"):
            squares = float(np.dot(flat, flat))
        if 1e-20 < squares < math.inf:  # the usual case, which takes no copy of a large weight
            return math.sqrt(squares)
    finite = wide(flat[np.isfinite(flat)])
    return rms(finite) * math.sqrt(finite.size)
