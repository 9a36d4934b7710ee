"""MXNet in its user's process, for `check_op` and `check_model`."""

from __future__ import annotations

import contextlib
from typing import Any, ContextManager, Iterator, Mapping, Sequence

import mxnet as mx

from dlconform._inprocess.errors import users_code
from dlconform._inprocess.interface import Action, Function, InProcessBackend, ModelHandle
from dlconform.adapter import Array, Call, Capability, Run, dtype_of

from .handle import open_handle
from .targets import count_gpus, find_context
from .tensors import Tensors, grad_req, settled, to_tensor


class MXNetInProcess(InProcessBackend):
    capabilities = (Capability.ACCUMULATE, Capability.OVERWRITE)
    always_seeded = False  # MXNet cannot read its random state, so nothing could restore it
    has_marks = True
    detaching = ".detach(), .asnumpy(), BlockGrad, autograd.pause() or attach_grad() on an intermediate value"

    def __init__(self) -> None:
        self._as_numpy = False

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, mx.nd.NDArray)

    def is_model(self, value: Any) -> bool:
        return isinstance(value, mx.gluon.Block)

    def keep(self, value: Any) -> Action | None:
        if not self.is_model(value):
            return None
        made = [each for each in value.collect_params().values() if each._data is not None and each.grad_req == "null"]
        saved = [(array, array.copy()) for each in made for array in each.list_data()]
        return lambda: [first.copyto(array) for array, first in saved]

    def read(self, tensor: Any) -> Array:
        array: Array = tensor.asnumpy()
        return array

    def device_of(self, tensor: Any) -> str:
        self._as_numpy = isinstance(tensor, mx.np.ndarray)
        context = tensor.ctx
        return f"{'cuda' if context.device_type == 'gpu' else 'cpu'}:{context.device_id}".replace("cpu:0", "cpu")

    def devices(self) -> list[str]:
        return ["cpu", *(f"cuda:{index}" for index in range(count_gpus()))]

    def is_marked(self, tensor: Any) -> bool:
        return tensor.grad is not None

    def open_handle(
        self, model: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]
    ) -> ContextManager[ModelHandle]:
        return open_handle(model, inputs)

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        with mx.autograd.pause(), settled():
            yield

    def seed(self, seed: int) -> None:
        mx.random.seed(seed)

    def run(self, function: Function, call: Call, device: str, handle: ModelHandle | None = None) -> Run:
        context = find_context(device)

        def make(array: Array) -> Any:
            if self._as_numpy:
                return mx.np.array(array, array.dtype, context)
            return to_tensor(array, dtype_of(array), context)

        with context, settled():
            inputs = {name: make(array) for name, array in call.inputs.items()}
            cotangents = {name: make(array) for name, array in call.cotangents.items()}
            for name in set(call.wrt).intersection(inputs):
                inputs[name].attach_grad(grad_req(call, name))
            known = {**inputs, **(handle.leaves() if handle else {})}
            leaves = {name: known[name] for name in call.wrt} if cotangents else {}
            for leaf in leaves.values():
                leaf._fresh_grad = False
                if call.prefill is not None:
                    leaf.grad[:] = call.prefill
            for _ in range(call.passes):
                with mx.autograd.record() if call.wrt else mx.autograd.train_mode():
                    outputs = function(inputs)
                results = self._read_all(outputs)
                if leaves:
                    with users_code():
                        _backward(outputs, cotangents)
                        mx.nd.waitall()
            # Backward marks the buffers that it reaches, which is how Gluon's Trainer tells a stale gradient.
            gradients = {name: self.read(leaf.grad) if leaf._fresh_grad else None for name, leaf in leaves.items()}
            return Run(results, gradients, self._read_all({**inputs, **cotangents}))

    def pullback(self, function: Function, inputs: Tensors, cotangents: Tensors, wrt: Sequence[str]) -> Tensors:
        outputs = function(inputs)
        heads, leaves = [outputs[name] for name in cotangents], [inputs[name] for name in wrt]
        return dict(zip(wrt, mx.autograd.grad(heads, leaves, list(cotangents.values()), create_graph=True)))

    def _read_all(self, tensors: Tensors) -> dict[str, Array]:
        with users_code():  # an operator's error surfaces when its result is read
            return {name: self.read(tensor) for name, tensor in tensors.items()}


def _backward(outputs: Tensors, cotangents: Tensors) -> None:
    """MXNet rejects a backward pass from an output that no leaf leads to."""
    heads = [outputs[name] for name in cotangents]
    try:
        mx.autograd.backward(heads, list(cotangents.values()))
    except mx.MXNetError as error:
        if not any(words in str(error) for words in ("not in a computational graph", "that require gradients")):
            raise
        anchors = [head.zeros_like() if type(head) is mx.nd.NDArray else mx.np.zeros_like(head) for head in heads]
        for anchor in anchors:
            anchor.attach_grad()
        with mx.autograd.record():
            heads = [head + anchor for head, anchor in zip(heads, anchors)]
        mx.autograd.backward(heads, list(cotangents.values()))
