"""Arrays on their way between NumPy and a JAX device."""

from __future__ import annotations

from typing import Any, Dict, Mapping

import jax
import jax.numpy as jnp
import numpy as np

from dlconform.adapter import Array, marked

Tensors = Dict[str, Any]


def host_copy(array: Array, dtype: str) -> Array:
    """A copy, floats in `dtype`. JAX may keep using the memory that it is given."""
    return np.array(array, dtype=jnp.dtype(dtype) if array.dtype.kind == "f" else array.dtype)


def put(arrays: Mapping[str, Array], dtype: str, placement: Any) -> Tensors:
    return dict(jax.device_put({name: host_copy(array, dtype) for name, array in arrays.items()}, placement))


def to_numpy(tensor: Any) -> Array:
    return marked(np.asarray(tensor))


def fetch(tensors: Tensors) -> dict[str, Any]:
    return {name: None if tensor is None else to_numpy(tensor) for name, tensor in tensors.items()}
