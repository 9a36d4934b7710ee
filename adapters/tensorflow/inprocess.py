"""TensorFlow in its user's process, for `check_op`, `check_model` and their kin."""

from __future__ import annotations

import contextlib
import copy
import functools
from typing import Any, ContextManager, Iterator, Mapping, Sequence

import keras
import tensorflow as tf
from tensorflow.python.eager import context

from dlconform._inprocess.access import StateAccess
from dlconform._inprocess.errors import BadValue, users_code
from dlconform._inprocess.interface import Action, Function, InProcessBackend, ModelHandle
from dlconform.adapter import Array, Call, Run, dtype_of

from .. import _keras, _keras_access
from .access import TensorFlowAccess
from .tensors import Tensors, in_dtype, to_array


class TensorFlowInProcess(InProcessBackend):
    always_seeded = False  # a new seed empties the cache of kernels
    detaching = "tf.stop_gradient, .numpy(), tf.numpy_function, a cast to integers or an operation with no gradient"

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, (tf.Tensor, tf.Variable, keras.Variable))

    def is_model(self, value: Any) -> bool:
        return _keras.is_layer(value)

    def takes_arrays(self, model: Any) -> bool:
        return True

    def keep(self, value: Any) -> Action | None:
        if isinstance(value, tf.Variable):
            replicas = getattr(value, "values", [value])
            restores = [functools.partial(each.assign, each.numpy()) for each in replicas]
            return lambda: [restore() for restore in restores]
        return _keras.keep_variables(value.variables) if _keras.is_layer(value) else None

    def lacks_gradient(self, error: Exception) -> bool:
        return super().lacks_gradient(error) or (isinstance(error, LookupError) and "gradient" in str(error))

    def read(self, tensor: Any) -> Array:
        return to_array(tensor).copy()

    def device_of(self, tensor: Any) -> str:
        return _name(tf.convert_to_tensor(tensor).device or "CPU:0")

    def devices(self) -> list[str]:
        return [_name(each.name) for each in tf.config.list_logical_devices() if each.device_type in ("CPU", "GPU")]

    def open_handle(
        self, model: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]
    ) -> ContextManager[ModelHandle]:
        return _keras.open_handle(self, model, inputs, keywords)

    def state_access(self) -> StateAccess:
        return _keras_access.including_keras(TensorFlowAccess())

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        if not tf.executing_eagerly():
            raise BadValue("call this eagerly, outside tf.function. The function under test may be a tf.function.")
        # TensorFlow has no public way to read the seed that tf.random.set_seed sets.
        state, switches = context.context(), tf.config.experimental
        seed, sequence = state._seed, copy.copy(getattr(state, "_rng", None))
        used_tf32 = switches.tensor_float_32_execution_enabled()
        generators = [
            tf.random.get_global_generator().state,
            keras.src.random.seed_generator.global_seed_generator().state,
        ]
        self._generators = [(variable, variable.numpy()) for variable in generators]
        switches.enable_tensor_float_32_execution(False)
        try:
            yield
        finally:
            switches.enable_tensor_float_32_execution(used_tf32)
            state._seed, state._rng = seed, sequence
            for variable, value in self._generators:
                variable.assign(value)

    def seed(self, seed: int) -> None:
        tf.random.set_seed(seed)
        for variable, value in self._generators:
            variable.assign(value + seed)

    def run(self, function: Function, call: Call, device: str, handle: ModelHandle | None = None) -> Run:
        kind, _, index = device.partition(":")
        with tf.device(f"{'GPU' if kind == 'cuda' else kind.upper()}:{index or 0}"):
            inputs, cotangents = (
                {name: tf.identity(tf.constant(in_dtype(array, dtype_of(array)))) for name, array in arrays.items()}
                for arrays in (call.inputs, call.cotangents)
            )
            known = {**inputs, **(handle.leaves() if handle else {})}
            leaves = {name: known[name] for name in call.wrt} if cotangents else {}
            tape = tf.GradientTape()
            with tape if leaves else contextlib.nullcontext():
                for leaf in leaves.values():
                    tape.watch(leaf)
                outputs = {name: tf.convert_to_tensor(value) for name, value in function(inputs).items()}
            heads = [outputs[name] for name in cotangents]
            with users_code():
                gradients = tape.gradient(heads, leaves, [*cotangents.values()]) if leaves else {}
            dense = {name: g if g is None else self.read(tf.convert_to_tensor(g)) for name, g in gradients.items()}
            return Run({name: self.read(tensor) for name, tensor in outputs.items()}, dense)

    def pullback(self, function: Function, inputs: Tensors, cotangents: Tensors, wrt: Sequence[str]) -> Tensors:
        leaves = {name: inputs[name] for name in wrt}
        with tf.GradientTape() as tape:
            tape.watch(leaves)
            outputs = function(inputs)
        gradients = tape.gradient([outputs[name] for name in cotangents], leaves, [*cotangents.values()])
        return {name: g if g is None else tf.convert_to_tensor(g) for name, g in gradients.items()}


def _name(device: str) -> str:
    spec = tf.DeviceSpec.from_string(device)
    kind = "cuda" if spec.device_type == "GPU" else spec.device_type.lower()
    return f"{kind}:{spec.device_index}".replace("cpu:0", "cpu")
