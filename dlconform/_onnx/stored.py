"""Which of a file's stored tensors are weights. It does not say, and exporters store numbers and masks alike."""

from typing import Any

import numpy as np
import onnx

from dlconform._model.errors import UsageError
from dlconform._model.graph import Array
from dlconform._onnx.draft import Source, Value, holds_floats

# Attention masks bar a position with this or less. The type's own minimum, or infinity, is no weight in any company.
_BARRED, _EXTREME = -1e4, 1e30


def array_of(tensor: Any, title: str) -> Array:
    try:
        return np.asarray(onnx.numpy_helper.to_array(tensor))
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(f"the weight {title} is corrupt: {error}") from None


def stored(array: Array, title: str) -> Value:
    """A weight, unless it is a plain number or a mask."""
    is_weight = holds_floats(array) and array.ndim and array.size and not _is_mask(array)
    return Value(array, Source.WEIGHTS if is_weight else Source.CONSTANT, title)


def _is_mask(array: Array) -> bool:
    least, greatest = float(array.min()), float(array.max())
    if not -_EXTREME < least <= greatest < _EXTREME:
        return True
    return least <= _BARRED * 0.99 and bool(((array == 0) | (array == array.min())).all())  # bfloat16 rounds it up
