"""A user's Keras model, whose variables are put back afterwards."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, Callable, ContextManager, Iterator, Sequence

import keras
import numpy as np

from dlconform._inprocess.interface import ModelHandle, Record
from dlconform.adapter import Array, dtype_of

from .tensors import Tensors, in_dtype, to_array


@contextlib.contextmanager
def open_handle(model: Any, inputs: Sequence[Any]) -> Iterator[KerasHandle]:
    if not all(layer.built for layer in model._flatten_layers()):
        # Keras cannot copy every model, so one without weights is built, as its first call would do.
        tensors = keras.tree.map_structure(
            lambda x: keras.ops.convert_to_tensor(x) if isinstance(x, np.ndarray) else x, inputs
        )
        _call(model, tensors, training=False)
    with contextlib.ExitStack() as undo:
        for variable in model.variables:
            for replica in _replicas(variable):
                undo.callback(replica.assign, replica.numpy())
        for layer in model._flatten_layers():
            undo.callback(_set_losses, layer, list(layer._losses))
        yield KerasHandle(model)


class KerasHandle(ModelHandle):
    thaw = "Set its layer's trainable to True, and compile again"

    def __init__(self, model: Any) -> None:
        self._model, self._training = model, True
        self._layers = model._flatten_layers(include_self=False)
        learnable = {id(each) for layer in (model, *self._layers) for each in layer._trainable_variables}
        self._variables: dict[str, Any] = {}
        for variable in model.weights:
            clashes = variable.path in self._variables
            self._variables[f"{variable.path}#{len(self._variables)}" if clashes else variable.path] = variable
        floats = {name: each for name, each in self._variables.items() if "float" in each.dtype}
        self.parameters = [name for name, each in floats.items() if id(each) in learnable or each.trainable]
        trainable = set(map(id, model.trainable_variables))
        self.frozen = [name for name in self.parameters if id(floats[name]) not in trainable]
        self.buffers = [name for name in floats if name not in self.parameters]
        constant = {id(floats[name]) for name in self.parameters}
        weights = set(map(id, model.weights))
        self._state = [
            (replica, replica.numpy(), id(variable) not in weights and variable.name == "seed_generator_state")
            for variable in model.variables
            if id(variable) not in constant
            for replica in _replicas(variable)
        ]

    def __call__(self, *inputs: Any) -> Any:
        return _call(self._model, inputs, self._training)

    def leaves(self) -> Tensors:
        return {name: self._variables[name].value for name in self.parameters}

    def read(self, name: str) -> list[Array]:
        return [to_array(replica).copy() for replica in _replicas(self._variables[name])]

    def write(self, name: str, values: Array) -> None:
        self._variables[name].assign(in_dtype(values, dtype_of(values)))

    def rewind(self, seed: int) -> None:
        for replica, value, is_generator in self._state:
            replica.assign(value + seed if is_generator else value)

    @contextlib.contextmanager
    def traced(self, record: Record) -> Iterator[None]:
        def watched(call: Callable[..., Any], label: str) -> Callable[..., Any]:
            def watching(*arguments: Any, **options: Any) -> Any:
                output = call(*arguments, **options)
                record(label, output)
                return output

            return watching

        with contextlib.ExitStack() as undo:
            for layer in self._layers:
                own = vars(layer)
                undo.callback(own.update, {"call": own["call"]} if "call" in own else {})
                undo.callback(own.pop, "call")
                own["call"] = watched(layer.call, f"{layer.name} ({type(layer).__name__})")
            yield

    @contextlib.contextmanager
    def without_dropout(self) -> Iterator[None]:
        self._training = False
        try:
            yield
        finally:
            self._training = True

    def moved(self, device: str) -> ContextManager[ModelHandle]:
        """The variables stay where they are: TensorFlow copies them to wherever an operation runs."""
        return contextlib.nullcontext(self)


def _call(model: Any, inputs: Sequence[Any], training: bool) -> Any:
    parameters = inspect.signature(model.call).parameters
    positional = [name for name in parameters if name not in ("training", "mask", "kwargs")]
    takes_a_list = len(inputs) > 1 and positional == positional[:1] and positional != ["args"]
    return model(*([list(inputs)] if takes_a_list else inputs), training=training)


def _replicas(variable: Any) -> Sequence[Any]:
    return getattr(variable.value, "values", [variable.value])


def _set_losses(layer: Any, losses: list[Any]) -> None:
    layer._losses[:] = losses
