"""JAX in its user's process, for `check_op`."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import jax

from dlconform._inprocess.interface import Function, InProcessBackend, ModelHandle
from dlconform.adapter import Array, Call, Run, dtype_of

from .tensors import Tensors, fetch, host_copy, to_numpy


class JaxInProcess(InProcessBackend):
    detaching = "jax.lax.stop_gradient"

    def __init__(self) -> None:
        found = jax.local_devices()
        with contextlib.suppress(RuntimeError):  # JAX_PLATFORMS may rule the CPU out
            found = [*jax.local_devices(backend="cpu"), *found]
        self._devices = {_name(device): device for device in found}

    def is_tensor(self, value: Any) -> bool:
        """A random key is passed on as it is."""
        return isinstance(value, jax.Array) and not jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)

    def read(self, tensor: Any) -> Array:
        return to_numpy(tensor).copy()

    def device_of(self, tensor: Any) -> str:
        return min(map(_name, tensor.devices()))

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

        def split(chosen: Tensors) -> tuple[Tensors, Tensors]:
            outputs = function({**inputs, **chosen})
            return {name: outputs[name] for name in call.cotangents}, outputs

        inputs = put(call.inputs)
        with jax.default_device(place):
            if not call.cotangents:
                return Run(fetch(function(inputs)))
            _, pullback, outputs = jax.vjp(split, {name: inputs[name] for name in call.wrt}, has_aux=True)
            (gradients,) = pullback(put(call.cotangents))
        return Run(fetch(outputs), fetch(gradients))


def _name(device: Any) -> str:
    return str(device).replace("TFRT_CPU_", "cpu:").replace("cpu:0", "cpu")
