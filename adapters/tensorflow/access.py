"""A user's live tensors and variables, for `check_sync` and `check_resume`."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from dlconform._inprocess.access import RandomState, StateAccess
from dlconform.adapter import Array

from .tensors import to_array


class TensorFlowAccess(StateAccess):
    def is_leaf(self, value: Any) -> bool:
        return isinstance(value, (tf.Variable, tf.random.Generator, tf.__internal__.EagerTensor))

    def is_mutable(self, leaf: Any) -> bool:
        return not isinstance(leaf, tf.Tensor)

    def is_random(self, leaf: Any) -> bool:
        return isinstance(leaf, tf.random.Generator)

    def read(self, leaf: Any) -> Array | None:
        tensor = tf.convert_to_tensor(leaf.state if self.is_random(leaf) else leaf)
        return np.array(to_array(tensor), subok=True) if tensor.dtype.is_numeric or tensor.dtype.is_bool else None

    def like(self, tensor: Any, values: Array) -> Any:
        return tf.constant(np.asarray(values, tensor.dtype.as_numpy_dtype))

    def assign(self, leaf: Any, values: Array) -> None:
        leaf.assign(self.like(leaf, values))

    def parts(self, value: Any) -> dict[Any, Any] | None:
        is_internal = str(type(value).__module__).startswith("tensorflow.")
        return {} if is_internal and not isinstance(value, (tf.Module, tf.train.Checkpoint, dict, list)) else None

    def random_states(self) -> dict[str, RandomState]:
        state = tf.random.get_global_generator().state
        return {"tensorflow": RandomState(state.numpy, state.assign, "tf.random.get_global_generator().state")}
