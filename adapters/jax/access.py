"""A user's live pytrees and Flax modules, for `check_sync` and `check_resume`."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, Iterable, Iterator, Sequence
from unittest import mock

import jax
import numpy as np

from dlconform._inprocess.access import StateAccess
from dlconform.adapter import Array

from .handle import is_module_of, starts_with_variables
from .tensors import to_numpy

_INFERENCE_FLAGS = ("deterministic", "use_running_average")


class JaxAccess(StateAccess):
    def is_leaf(self, value: Any) -> bool:
        return _is_array(value.get_value()) if _is_variable(value) else isinstance(value, jax.Array)

    def is_mutable(self, leaf: Any) -> bool:
        return _is_variable(leaf)

    def is_random(self, leaf: Any) -> bool:
        array = _unboxed(leaf)
        is_raw_key = array.dtype == np.uint32 and array.shape == (2,)
        return is_raw_key or _is_key(array) or (_is_variable(leaf) and isinstance(leaf, _nnx().RngState))

    def read(self, leaf: Any) -> Array | None:
        array = _unboxed(leaf)
        if isinstance(array, jax.Array) and array.is_deleted():  # it was donated
            return None
        values = to_numpy(jax.random.key_data(array) if _is_key(array) else array)
        return values.astype(np.float32) if values.dtype.name.startswith("float8") else values.copy()

    def like(self, tensor: Any, values: Array) -> Any:
        if _is_key(tensor):
            return tensor
        placed = getattr(tensor, "committed", False)
        return jax.device_put(np.array(values, tensor.dtype), tensor.sharding if placed else None)

    def assign(self, leaf: Any, values: Array) -> None:
        leaf.set_value(self.like(leaf.get_value(), values))

    def parts(self, value: Any) -> dict[Any, Any] | None:
        if is_module_of("flax.linen", value):
            return dict(value.variables) if value.scope is not None else {}
        if "flax.core" in sys.modules and isinstance(value, sys.modules["flax.core"].FrozenDict):
            held: dict[Any, Any] = value._dict
            return held
        if _is_variable(value):
            return {"value": value.get_value()}
        return {} if str(type(value).__module__).partition(".")[0] in ("jax", "jaxlib") else None

    def weights(self, model: Any) -> dict[str, Any] | None:
        if not is_module_of("flax.nnx", model):
            return None
        passing = (_nnx().RngState, _nnx().Cache, _nnx().Intermediate)
        return {
            ".".join(map(str, path)): node
            for path, node in _nnx().iter_graph(model)
            if _is_variable(node) and self.is_leaf(node) and not isinstance(node, passing)
        }

    def applied(self, model: Any, inputs: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        """A bound linen module keeps copies of its variables, which `apply` does not."""
        if is_module_of("flax.linen", model) and model.scope is not None:
            return functools.partial(model.unbind()[0].apply, model.variables), inputs
        if starts_with_variables(model, inputs):
            return functools.partial(model.apply, inputs[0]), inputs[1:]
        return model, inputs

    @contextlib.contextmanager
    def inference(self, models: Iterable[Any]) -> Iterator[None]:
        modules = [node for x in models if is_module_of("flax.nnx", x) for _, node in _nnx().iter_graph(x)]
        with contextlib.ExitStack() as undo:
            for module in (each for each in modules if is_module_of("flax.nnx", each)):
                for flag in (each for each in _INFERENCE_FLAGS if vars(module).get(each) is False):
                    undo.enter_context(mock.patch.object(module, flag, True))
            yield


def _nnx() -> Any:
    return sys.modules["flax.nnx"]


def _is_variable(value: Any) -> bool:
    return "flax.nnx" in sys.modules and isinstance(value, _nnx().Variable)


def _unboxed(value: Any) -> Any:
    return value.get_value() if _is_variable(value) else value


def _is_array(value: Any) -> bool:
    return isinstance(value, (jax.Array, np.ndarray))


def _is_key(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key))
