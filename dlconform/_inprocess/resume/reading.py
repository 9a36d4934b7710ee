"""A copy of all that a training state holds at one moment, and where two such copies differ."""

import hashlib
import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import optree

from dlconform._compare.comparison import compare, compare_exactly
from dlconform._compare.function import wide
from dlconform._compare.jitter import Precision, largest_change
from dlconform._inprocess.access import StateAccess
from dlconform._inprocess.contents import GENERATORS, Entry, contents
from dlconform._inprocess.interface import InProcessBackend
from dlconform._model.dtypes import dtype_of, is_float
from dlconform._model.graph import Array
from dlconform._model.mismatch import Mismatch

_NOISE_MARGIN = 4


@dataclass(frozen=True)
class Item:
    name: str
    values: Array
    kind: str
    """`tensor`, `gradient`, `generator`, `number`, `history` for a list of numbers, or `private` for a number or a
    list under a name that starts with an underscore."""
    same_as: str = ""
    """The first path to the same mutable tensor, if this is not it."""


Reading = dict[str, Item]
"""By path."""


def read(backend: InProcessBackend, access: StateAccess, state: Any, root: str = "") -> Reading:
    reading, first = Reading(), dict[int, Entry]()
    root = root or ("" if isinstance(state, Mapping) or hasattr(state, "_fields") else "state")
    for entry in contents(access, [Entry(root, state)], backend.is_model):
        path, value = entry.path, entry.value
        if isinstance(value, GENERATORS):
            reading[path] = Item(path, fingerprint(_state_of(value)), "generator")
        elif not access.is_leaf(value):
            private = path.startswith("_") or "._" in path
            kind = "private" if private else "number" if np.isscalar(value) else "history"
            if (values := _numbers(value)) is not None:
                reading[path] = Item(path, values, "tensor" if isinstance(value, np.ndarray) else kind)
        elif access.is_mutable(value) and (known := first.setdefault(id(value), entry)) is not entry:
            if known.path in reading:
                reading[path] = replace(reading[known.path], name=path, same_as=known.path)
        elif (values := access.read(value)) is not None:
            name = f"{path} ({label})" if (label := access.label(value)) else path
            reading[path] = Item(name, _real(values), "generator" if access.is_random(value) else "tensor")
            if (gradient := access.gradient(value)) is not None and (values := access.read(gradient)) is not None:
                reading[f"{path}.grad"] = Item(f"{name}.grad", _real(values), "gradient")
    return reading


def fingerprint(state: Any) -> Array:
    """Of a generator's state, whose single numbers mean nothing."""
    digest = hashlib.sha256()
    for leaf in optree.tree_leaves(state):
        digest.update(np.asarray(leaf).tobytes() if hasattr(leaf, "shape") else repr(leaf).encode())
    return np.frombuffer(digest.digest(), np.uint8)


def differing(one: Reading, other: Reading) -> list[str]:
    """The paths whose values are not the same to the last bit, or that only one has."""
    return [path for path in _paths(one, other) if not _is_same(one.get(path), other.get(path))]


def parted(expected: Reading, actual: Reading) -> list[str]:
    """The paths that should lead to one tensor with an earlier path, and lead to another."""
    return [x for x, item in expected.items() if item.same_as and x in actual and not actual[x].same_as]


def gap(one: Item | None, other: Item | None) -> float:
    """The largest distance of two elements. Infinite for what has no distance, as a generator's states."""
    if one is None or other is None or not is_float(one.values) or one.values.shape != other.values.shape:
        return math.inf
    return float(largest_change(wide(one.values), [other.values]).max(initial=0.0))


def mismatch(path: str, actual: Reading, expected: Reading, noise: float | None = None) -> Mismatch | None:
    """Exact, unless `noise` is given: the gap between two right runs. Rounding then passes too."""
    got, right = actual.get(path), expected.get(path)
    if _is_same(got, right) or noise == math.inf:
        return None
    if got is None or right is None:
        return Mismatch("wrong-shape", f"{right.name} is missing" if right else f"{actual[path].name} is new")
    if right.kind == "generator":
        return Mismatch("wrong-value", f"the random state {right.name} is not what it was")
    if noise is None or not is_float(right.values):
        return compare_exactly(right.name, got.values, right.values) or Mismatch("wrong-value", f"{right.name} differs")
    # A half format is held to float32's budget: the same steps on the same values round in the same way.
    is_double = dtype_of(right.values) == "float64" and right.kind == "tensor"
    tolerance = Precision.of_dtype("float64" if is_double else "float32").around(wide(right.values))
    return compare(right.name, got.values, tolerance.widened(np.full(right.values.shape, _NOISE_MARGIN * noise)))


def _paths(one: Reading, other: Reading) -> Iterator[str]:
    """Less the further paths to a tensor."""
    for path in one | other:
        if not all(reading[path].same_as for reading in (one, other) if path in reading):
            yield path


def _is_same(one: Item | None, other: Item | None) -> bool:
    if one is None or other is None or one.values.shape != other.values.shape:
        return one is other
    if one.kind != "tensor" and is_float(one.values):  # such as a rate that was computed in another way
        return bool(np.allclose(one.values, other.values, rtol=1e-12, atol=0, equal_nan=True))
    return bool(np.array_equal(one.values, other.values, equal_nan=True))


def _numbers(value: Any) -> Array | None:
    if isinstance(value, np.memmap):
        return None
    array = np.array(value)
    array = array.astype(np.float32) if "float" in array.dtype.name and not is_float(array) else array
    return _real(array) if array.dtype.kind in "fiubc" else None


def _real(array: Array) -> Array:
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def _state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate() if not isinstance(generator, random.SystemRandom) else ()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return getattr(generator, "bit_generator", generator).state
