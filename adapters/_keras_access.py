"""A user's live Keras models and optimizers, on any of Keras's backends, for `check_sync` and `check_resume`."""

from __future__ import annotations

import sys
from typing import Any, ContextManager, Iterable, Sequence

import numpy as np

from dlconform._inprocess.access import RandomState, StateAccess
from dlconform.adapter import Array

from ._keras import is_layer, named


def including_keras(framework: StateAccess) -> StateAccess:
    return KerasAccess(framework) if "keras" in sys.modules else framework


class KerasAccess(StateAccess):
    """Leaves all that is not Keras's to the framework below."""

    def __init__(self, framework: StateAccess) -> None:
        self._framework, self._keras = framework, sys.modules["keras"]

    def is_leaf(self, value: Any) -> bool:
        return self._is_variable(value) or self._framework.is_leaf(value)

    def is_mutable(self, leaf: Any) -> bool:
        return self._is_variable(leaf) or self._framework.is_mutable(leaf)

    def is_random(self, leaf: Any) -> bool:
        return leaf.name == "seed_generator_state" if self._is_variable(leaf) else self._framework.is_random(leaf)

    def is_trainable(self, leaf: Any) -> bool:
        return bool(leaf.trainable) if self._is_variable(leaf) else self._framework.is_trainable(leaf)

    def label(self, leaf: Any) -> str:
        return leaf.path if self._is_variable(leaf) else ""

    def gradient(self, leaf: Any) -> Any:
        return self._framework.gradient(leaf)

    def read(self, leaf: Any) -> Array | None:
        if not self._is_variable(leaf):
            return self._framework.read(leaf)
        return self._framework.read(leaf.value) if self._framework.is_leaf(leaf.value) else np.array(leaf.numpy())

    def like(self, tensor: Any, values: Array) -> Any:
        return self._framework.like(tensor, values)

    def assign(self, leaf: Any, values: Array) -> None:
        if self._is_variable(leaf):
            leaf.assign(np.array(values))
        else:
            self._framework.assign(leaf, values)

    def parts(self, value: Any) -> dict[Any, Any] | None:
        """Variables go by position, since Keras numbers the layers of each new model further."""
        if is_layer(value):
            return {"variables": value.variables, "optimizer": getattr(value, "optimizer", None)}
        if isinstance(value, self._keras.Optimizer):
            return {"variables": value.variables}
        return self._framework.parts(value)

    def weights(self, model: Any) -> dict[str, Any] | None:
        return named(model.weights, "path") if is_layer(model) else self._framework.weights(model)

    def applied(self, model: Any, inputs: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        return self._framework.applied(model, inputs)

    def callers_mode(self) -> ContextManager[object]:
        return self._framework.callers_mode()

    def inference(self, models: Iterable[Any]) -> ContextManager[object]:
        """A call of a Keras model is one of inference, unless its arguments say otherwise."""
        return self._framework.inference(each for each in models if not is_layer(each))

    def random_states(self) -> dict[str, RandomState]:
        state = self._keras.src.random.seed_generator.global_seed_generator().state
        own = RandomState(lambda: np.array(state.numpy()), state.assign, "a keras.random.SeedGenerator of your own")
        return {**self._framework.random_states(), "keras": own}

    def _is_variable(self, value: Any) -> bool:
        return isinstance(value, self._keras.Variable)
