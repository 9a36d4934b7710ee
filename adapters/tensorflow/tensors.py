"""Arrays to tensors and back, and where a tensor lives."""

from __future__ import annotations

from typing import Any, Dict, Mapping

import numpy as np
import tensorflow as tf

from dlconform.adapter import Array, FellBack, marked

Tensors = Dict[str, Any]


def in_dtype(array: Array, dtype: str) -> Array:
    """A copy, in `dtype` if it holds floats."""
    return np.array(array, dtype=tf.as_dtype(dtype).as_numpy_dtype if array.dtype.kind == "f" else None, order="C")


def to_tensors(arrays: Mapping[str, Array], dtype: str, device: str) -> Tensors:
    with tf.device(device):
        return {name: tf.constant(in_dtype(array, dtype)) for name, array in arrays.items()}


def to_array(value: Any) -> Array:
    """A tensor's, a variable's or an array's values."""
    return marked(np.asarray(value.numpy() if hasattr(value, "numpy") else value))


def to_arrays(tensors: Tensors) -> dict[str, Any]:
    return {name: None if tensor is None else to_array(tensor) for name, tensor in tensors.items()}


def prove_placement(tensors: Tensors, device: str) -> None:
    """Every float is in the memory of `device`. TensorFlow keeps int32 on the host by design."""
    for name, tensor in tensors.items():
        if tensor is None or not tensor.dtype.is_floating:
            continue
        actual = tensor.device if isinstance(tensor, tf.Variable) else tensor.backing_device
        if not actual.endswith(f"device:{device}") and tensor.shape.num_elements():
            raise FellBack(f"{name} is on {actual.rpartition('device:')[2]}, not on {device}")
