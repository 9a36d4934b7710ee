"""JAX in its user's process, for `check_op`, `check_model` and their kin."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any, ContextManager, Iterator, Mapping, Sequence

import jax
import jax.extend.core
import jax.numpy as jnp

from dlconform._inprocess.access import StateAccess
from dlconform._inprocess.errors import users_code
from dlconform._inprocess.interface import Action, Function, InProcessBackend, ModelHandle
from dlconform._inprocess.trees import Node
from dlconform.adapter import Array, Call, Run, dtype_of

from .. import _keras, _keras_access
from .access import JaxAccess
from .handle import is_model, is_module_of, open_handle, starts_with_variables
from .tensors import Tensors, fetch, host_copy, to_numpy

_NO_GRADIENT = (
    "do not support JVP",
    "Reverse-mode differentiation",
    "Linearization failed",
    "cannot be differentiated",
)


class JaxInProcess(InProcessBackend):
    detaching = "jax.lax.stop_gradient"

    def __init__(self) -> None:
        found = jax.local_devices()
        with contextlib.suppress(RuntimeError):  # JAX_PLATFORMS may rule the CPU out
            found = [*jax.local_devices(backend="cpu"), *found]
        self._devices = {_name(device): device for device in found}
        self._seen: set[str] | None = None

    def is_tensor(self, value: Any) -> bool:
        """A random key is passed on as it is."""
        return isinstance(value, jax.Array) and not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)

    def is_model(self, value: Any) -> bool:
        return is_model(value) or _keras.is_layer(value)

    def takes_arrays(self, model: Any) -> bool:
        return True

    def with_weights(self, model: Any, inputs: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        return (model.bind(inputs[0]), inputs[1:]) if starts_with_variables(model, inputs) else (model, inputs)

    def open_handle(
        self, model: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]
    ) -> ContextManager[ModelHandle]:
        return (
            _keras.open_handle(self, model, inputs, keywords)
            if _keras.is_layer(model)
            else open_handle(model, inputs, keywords)
        )

    def state_access(self) -> StateAccess:
        return _keras_access.including_keras(JaxAccess())

    def unpack(self, value: Any) -> Node | None:
        # Equinox's state holds running statistics, which are no one's to differentiate.
        is_state = "equinox" in sys.modules and isinstance(value, sys.modules["equinox"].nn.State)
        if value is None or is_state or isinstance(value, jax.Array):
            return None
        children, structure = jax.tree_util.tree_flatten_with_path(value, lambda node: node is not value)
        if structure.num_nodes == 1:
            return None
        return Node({jax.tree_util.keystr(path): child for path, child in children}, structure.unflatten)

    def keep(self, value: Any) -> Action | None:
        if is_module_of("flax.nnx", value):
            nnx = sys.modules["flax.nnx"]
            return functools.partial(nnx.update, value, jax.tree.map(lambda leaf: leaf, nnx.state(value)))
        return _keras.keep_variables(value.variables) if _keras.is_layer(value) else None

    @contextlib.contextmanager
    def watching_dtypes(self, seen: set[str]) -> Iterator[None]:
        self._seen = seen
        try:
            yield
        finally:
            self._seen = None

    def lacks_gradient(self, error: Exception) -> bool:
        leaves_jax = isinstance(error, jax.errors.TracerArrayConversionError)
        return super().lacks_gradient(error) or leaves_jax or any(words in str(error) for words in _NO_GRADIENT)

    def read(self, tensor: Any) -> Array:
        return to_numpy(tensor).copy()

    def device_of(self, tensor: Any) -> str:
        return min(map(_name, jnp.asarray(tensor).devices()))

    def devices(self) -> list[str]:
        return list(self._devices)

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        with jax.default_matmul_precision("highest"):
            yield

    def seed(self, seed: int) -> None:
        """JAX has no random state."""

    def run(self, function: Function, call: Call, device: str, handle: ModelHandle | None = None) -> Run:
        place = self._devices[device]

        def put(arrays: dict[str, Array]) -> Tensors:
            return {name: jax.device_put(host_copy(array, dtype_of(array)), place) for name, array in arrays.items()}

        def applied(chosen: Tensors) -> Tensors:
            if not handle:
                return function({**inputs, **chosen})
            with handle.bound({name: chosen.get(name, weight) for name, weight in weights.items()}):
                return function({name: chosen.get(name, value) for name, value in inputs.items()})

        def split(chosen: Tensors) -> tuple[Tensors, Tensors]:
            outputs = applied(chosen)
            order.extend(outputs)
            return {name: outputs[name] for name in call.cotangents}, outputs

        inputs = put(call.inputs)
        order: list[str] = []
        weights = {name: jax.device_put(each, place) for name, each in handle.leaves().items()} if handle else {}
        with jax.default_device(place):
            if self._seen is not None:
                self._seen.update(_casts(jax.make_jaxpr(applied)({**inputs, **weights}).jaxpr))
            if not (call.cotangents and call.wrt):
                return Run(fetch(applied({})))
            known, cotangents = {**inputs, **weights}, put(call.cotangents)
            with users_code():
                _, pullback, outputs = jax.vjp(split, {name: known[name] for name in call.wrt}, has_aux=True)
                (gradients,) = pullback(cotangents)
        # JAX sorts a dictionary's keys.
        return Run(fetch({name: outputs[name] for name in order}), fetch(gradients))

    def pullback(self, function: Function, inputs: Tensors, cotangents: Tensors, wrt: Sequence[str]) -> Tensors:
        def heads(chosen: Tensors) -> Tensors:
            outputs = function({**inputs, **chosen})
            return {name: outputs[name] for name in cotangents}

        return dict(jax.vjp(heads, {name: inputs[name] for name in wrt})[1](cotangents)[0])


def _casts(jaxpr: Any) -> Iterator[str]:
    """The formats to which floating-point arrays are converted."""
    for equation in jaxpr.eqns:
        if equation.primitive.name == "convert_element_type":
            source = equation.invars[0].aval
            if source.shape and jnp.issubdtype(source.dtype, jnp.floating):
                yield str(equation.outvars[0].aval.dtype)
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from _casts(inner)


def _name(device: Any) -> str:
    return str(device).replace("TFRT_CPU_", "cpu:").replace("cpu:0", "cpu")
