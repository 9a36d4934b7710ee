"""What a source and its replica return, as arrays under common names."""

from typing import Any

import numpy as np

from dlconform._compare.function import wide
from dlconform._compare.jitter import MASKED
from dlconform._inprocess import trees
from dlconform._inprocess.access import StateAccess
from dlconform._inprocess.errors import BadValue
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float
from dlconform._model.graph import Array


def arrays_in(access: StateAccess, result: Any) -> Tensors:
    """The floating-point ones. A replica may return NumPy's, another framework's, or the lists of a JSON reply."""
    found = trees.leaves(_with_arrays(result), "output", lambda leaf: True)
    arrays = {name: _array(access, leaf) for name, leaf in found.items()}
    return {name: _unmasked(wide(y)) for name, y in arrays.items() if y is not None and is_float(y) and y.size}


def paired(source: Tensors, replica: Tensors) -> dict[str, str]:
    """The replica's name for each output that both have: by name, or else by order among those of one shape."""
    for side, outputs in (("source", source), ("replica", replica)):
        if not outputs:
            raise BadValue(f"{side} must return floating-point values, such as logits, but returned none")
    pairs = {name: name for name in source if name in replica and source[name].shape == replica[name].shape}
    for name in (name for name in replica if name not in pairs):
        fitting = (each for each in source if each not in pairs and source[each].shape == replica[name].shape)
        if partner := next(fitting, None):
            pairs[partner] = name
    if not pairs:
        shapes = [", ".join(f"{name} {y.shape}" for name, y in outputs.items()) for outputs in (source, replica)]
        raise BadValue(
            f"source returns {shapes[0]}, and replica {shapes[1]}. Wrap one so that both return the same thing"
        )
    return pairs


def _with_arrays(result: Any) -> Any:
    if type(result) is dict:
        return {key: _with_arrays(each) for key, each in result.items()}
    if type(result) not in (list, tuple):
        return result
    return np.array(result) if _is_numbers(result) else [_with_arrays(each) for each in result]


def _is_numbers(nest: Any) -> bool:
    """Whether it is lists within lists that make up one array."""
    if type(nest) is not list or not nest:
        return isinstance(nest, int | float)
    return all(map(_is_numbers, nest)) and len({np.shape(each) for each in nest}) == 1


def _array(access: StateAccess, leaf: Any) -> Array | None:
    if access.is_leaf(leaf):
        return access.read(leaf)
    if not (isinstance(leaf, float) or hasattr(leaf, "__array__")):
        return None
    array = np.array(leaf)
    return array.astype(np.float32) if "float" in array.dtype.name and not is_float(array) else array


def _unmasked(output: Array) -> Array:
    """Each format has its own huge number for a masked score, which would drown the others."""
    lowest = output == output.min()
    is_mask = output.min() == -np.inf or (output.min() < MASKED and np.count_nonzero(lowest) > 1)
    return np.where(lowest, 0.0, output) if is_mask else output
