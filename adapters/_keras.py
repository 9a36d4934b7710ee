"""A user's Keras model, on any of Keras's backends. Its variables are put back afterwards."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from typing import Any, Callable, Collection, ContextManager, Iterator, Mapping, Sequence
from unittest import mock

import numpy as np

from dlconform._inprocess import trees
from dlconform._inprocess.errors import BadValue, users_code
from dlconform._inprocess.interface import Action, Held, InProcessBackend, Interceptor, ModelHandle, Tensors
from dlconform.adapter import Array


def is_layer(value: Any) -> bool:
    return "keras" in sys.modules and isinstance(value, sys.modules["keras"].Layer)


def keep_variables(variables: Sequence[Any]) -> Action:
    saved = [(replica, np.array(replica.numpy())) for variable in variables for replica in _replicas(variable)]
    return lambda: [replica.assign(values) for replica, values in saved]


@contextlib.contextmanager
def open_handle(
    backend: InProcessBackend, model: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> Iterator[KerasHandle]:
    import keras

    with contextlib.ExitStack() as undo:
        generator = keras.src.random.seed_generator.global_seed_generator().state
        undo.callback(keep_variables([generator]))
        if not all(layer.built for layer in model._flatten_layers()):
            # Keras cannot copy every model, so one without weights is built, as its first call would do.
            inputs, keywords = trees.mapped(
                (inputs, keywords), "", lambda _, x: keras.ops.convert_to_tensor(x) if isinstance(x, np.ndarray) else x
            )
            with users_code():
                _call(model, inputs, {**keywords, "training": False})
        for variable in model.variables:
            undo.callback(backend.keep(variable.value) or keep_variables([variable]))
        for layer in model._flatten_layers():
            undo.callback(layer._losses.__setitem__, slice(None), list(layer._losses))
        yield KerasHandle(backend, model, generator)


class KerasHandle(ModelHandle):
    thaw = "Set its layer's trainable to True, and compile again"

    def __init__(self, backend: InProcessBackend, model: Any, generator: Any) -> None:
        self._backend, self._model, self._keras = backend, model, sys.modules["keras"]
        if self._keras.backend.backend() != "tensorflow":  # only there does Keras keep float64 through its operations
            self.widest = "float32"
        self._layers = named(model._flatten_layers(include_self=False), "name")
        self._variables = named(model.weights, "path")
        learnable = {id(each) for layer in (model, *self._layers.values()) for each in layer._trainable_variables}
        floats = {name: each for name, each in self._variables.items() if "float" in each.dtype}
        self.parameters = [name for name, each in floats.items() if id(each) in learnable or each.trainable]
        trainable = set(map(id, model.trainable_variables))
        self.frozen = [name for name in self.parameters if id(floats[name]) not in trainable]
        self.buffers = [name for name in floats if name not in self.parameters]
        constant = {id(floats[name]) for name in self.parameters}
        self._state = [
            (replica, np.array(replica.numpy()), variable.name == "seed_generator_state")
            for variable in (*model.variables, generator)
            if id(variable) not in constant
            for replica in _replicas(variable)
        ]

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        training = self.dropout and keywords.get("training", True)
        return _call(self._model, inputs, {**keywords, "training": training})

    def leaves(self) -> Tensors:
        return {name: self._variables[name].value for name in self.parameters}

    def read(self, name: str) -> list[Array]:
        replicas = _replicas(self._variables[name])
        return [self._backend.read(each.value if isinstance(each, self._keras.Variable) else each) for each in replicas]

    def write(self, name: str, values: Array) -> None:
        self._variables[name].assign(np.array(values))

    def bound(self, leaves: Tensors) -> ContextManager[None]:
        scope: ContextManager[None] = self._keras.StatelessScope(
            [(self._variables[name], x) for name, x in leaves.items()]
        )
        return scope

    @contextlib.contextmanager
    def running(self, seed: int) -> Iterator[None]:
        for replica, value, is_generator in self._state:
            replica.assign(value + seed if is_generator else value)
        yield

    @contextlib.contextmanager
    def uncached(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            if self._keras.backend.backend() == "tensorflow":
                config = sys.modules["tensorflow"].config
                undo.callback(config.run_functions_eagerly, config.functions_run_eagerly())
                config.run_functions_eagerly(True)
            yield

    @contextlib.contextmanager
    def intercepted(self, interceptor: Interceptor) -> Iterator[None]:
        def watched(call: Callable[..., Any], name: str, kind: str) -> Callable[..., Any]:
            @functools.wraps(call)
            def watching(*inputs: Any, **keywords: Any) -> Any:
                inputs, keywords = interceptor.enter(name, kind, (inputs, keywords))
                return interceptor.leave(name, call(*inputs, **keywords))

            return watching

        with contextlib.ExitStack() as undo:
            for name, layer in self._layers.items():
                _replace(undo, layer, "call", watched(layer.call, name, type(layer).__name__))
            yield

    def moved(self, device: str) -> ContextManager[ModelHandle]:
        """The variables stay where they are: TensorFlow and JAX copy them to wherever an operation runs."""
        if self._keras.backend.backend() == "torch":
            raise NotImplementedError("Keras on PyTorch keeps its variables on one device")
        return contextlib.nullcontext(self)

    def widened(self) -> ModelHandle:
        return _Widened(self)

    def owners(self, name: str) -> list[str]:
        variable = self._variables.get(name)
        held = {key: (*x._trainable_variables, *x._non_trainable_variables) for key, x in self._layers.items()}
        return [key for key, variables in held.items() if any(each is variable for each in variables)] or [""]

    def dtypes(self) -> Collection[str]:
        return {layer.compute_dtype for layer in self._model._flatten_layers()}

    def held_by(self, optimizer: Any) -> Held:
        if not isinstance(optimizer, self._keras.Optimizer):
            return super().held_by(optimizer)
        if not optimizer.built:
            raise BadValue("optimizer holds no variables yet. Call optimizer.build(model.trainable_variables) first")
        return Held.among(optimizer._trainable_variables, self._variables)


class _Widened(KerasHandle):
    """The same layers, set to a finer format during a pass, in a scope that gives them weights in that format."""

    def __init__(self, base: KerasHandle) -> None:
        vars(self).update(vars(base))
        self._floats = [each for each in self._model.weights if "float" in each.dtype]
        self._weights: Tensors = {}

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        keras = self._keras
        state = {id(each): keras.ops.cast(each.value, self.widest) for each in self._floats}
        state.update({id(self._variables[name]): weight for name, weight in self._weights.items()})
        with contextlib.ExitStack() as undo:
            for variable in self._floats:
                _replace(undo, variable, "_dtype", self.widest)
            for layer in self._model._flatten_layers():
                _replace(undo, layer, "_dtype_policy", keras.DTypePolicy(self.widest))
                # A model casts its inputs to the dtypes of its input layers and their tensors.
                for placeholder in (layer, layer.output) if isinstance(layer, keras.layers.InputLayer) else ():
                    if "float" in placeholder.dtype:
                        _replace(undo, placeholder, "_dtype", self.widest)
            undo.callback(keras.config.set_floatx, keras.config.floatx())
            keras.config.set_floatx(self.widest)
            undo.enter_context(keras.StatelessScope([(each, state[id(each)]) for each in self._floats]))
            return super().__call__(*inputs, **keywords)

    def leaves(self) -> Tensors:
        return self._weights

    def write(self, name: str, values: Array) -> None:
        weight = self._keras.ops.convert_to_tensor(np.array(values), self.widest)
        self._weights[name] = weight.requires_grad_() if self._keras.backend.backend() == "torch" else weight

    def bound(self, leaves: Tensors) -> ContextManager[Any]:
        return mock.patch.object(self, "_weights", {**self._weights, **leaves})

    @contextlib.contextmanager
    def running(self, seed: int) -> Iterator[None]:
        # A graph that is traced now would keep the copy's weights.
        with super().running(seed), self.uncached(), contextlib.ExitStack() as undo:
            for layer in self._model._flatten_layers():
                if isinstance(layer, self._keras.layers.Dropout):
                    _replace(undo, layer, "call", self._with_the_same_mask(layer.call, layer.compute_dtype))
            yield

    def dtypes(self) -> Collection[str]:
        return ()

    def _with_the_same_mask(self, call: Callable[..., Any], own: str) -> Callable[..., Any]:
        """A generator gives other numbers in another dtype than the layer's `own`."""
        ops = self._keras.ops
        return lambda inputs, **keywords: inputs * ops.cast(call(ops.ones_like(inputs, own), **keywords), self.widest)


def _replace(undo: contextlib.ExitStack, owner: Any, key: str, value: Any) -> None:
    """Past Keras's own tracking of attributes."""
    own = vars(owner)
    undo.callback(own.update, {key: own[key]} if key in own else {})
    undo.callback(own.pop, key)
    own[key] = value


def _call(model: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(model.call).parameters
    positional = [name for name in parameters if name not in ("training", "mask", "kwargs")]
    takes_a_list = len(inputs) > 1 and positional == positional[:1] and positional != ["args"]
    return model(*([list(inputs)] if takes_a_list else inputs), **keywords)


def named(things: Sequence[Any], attribute: str) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for thing in things:
        name = getattr(thing, attribute)
        named[f"{name}#{len(named)}" if name in named else name] = thing
    return named


def _replicas(variable: Any) -> Sequence[Any]:
    """A mirrored variable's copies, or else the variable."""
    copies = getattr(variable.value, "values", None)
    return copies if isinstance(copies, tuple) else [variable]
