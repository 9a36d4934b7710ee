"""PyTorch in its user's process, for `check_op` and `check_model`."""

from __future__ import annotations

import contextlib
from typing import Any, ContextManager, Iterator, Sequence

import torch

from dlconform._inprocess.interface import Function, InProcessBackend, ModelHandle
from dlconform._model.mismatch import Cause
from dlconform.adapter import Array, Call, Capability, Run, dtype_of

from .handle import open_handle
from .leaves import lost_leaf, nodes_behind, sources
from .tensors import Tensor, Tensors, lay_out, snapshot, to_array, to_tensor


class TorchInProcess(InProcessBackend):
    capabilities = (Capability.LAYOUTS, Capability.ACCUMULATE)
    detaching = ".detach(), .data, .item(), .numpy(), torch.tensor(x) or torch.no_grad()"

    def __init__(self) -> None:
        self._accelerator = torch.accelerator.current_accelerator(check_available=True)
        self._indices = range(torch.accelerator.device_count() if self._accelerator else 0)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def read(self, tensor: Tensor) -> Array:
        return to_array(tensor).copy()

    def device_of(self, tensor: Tensor) -> str:
        return "lazy" if tensor.device.type == "lazy" else str(tensor.device)

    def devices(self) -> list[str]:
        found = ["cpu", *(f"{self._accelerator.type}:{index}" for index in self._indices)]
        with contextlib.suppress(RuntimeError):  # the lazy device is there only once the user has registered it
            torch.empty(1, device="lazy")
            found.append("lazy")
        return found

    def is_marked(self, tensor: Tensor) -> bool:
        return bool(tensor.requires_grad)

    def lost_leaf(self, tensor: Tensor) -> Cause | None:
        return lost_leaf(tensor)

    def open_handle(self, model: Any, inputs: Sequence[Any]) -> ContextManager[ModelHandle]:
        return open_handle(model, inputs) if isinstance(model, torch.nn.Module) else super().open_handle(model, inputs)

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        kind = self._accelerator.type if self._accelerator else "cuda"
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng(self._indices, device_type=kind))
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            if self._accelerator and kind == "cuda":
                backends = torch.backends
                for library in (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn):
                    stack.callback(setattr, library, "fp32_precision", library.fp32_precision)
                    library.fp32_precision = "ieee"
            yield

    def seed(self, seed: int) -> None:
        # Without an accelerator, torch.manual_seed would queue the seed for one, with a costly traceback.
        (torch.manual_seed if self._accelerator else torch.default_generator.manual_seed)(seed)

    def run(self, function: Function, call: Call, device: str, handle: ModelHandle | None = None) -> Run:
        def make(name: str, array: Array) -> Tensor:
            tensor = to_tensor(array, dtype_of(array), device)
            return lay_out(tensor, call.layouts[name]) if name in call.layouts else tensor

        inputs = {name: make(name, array).requires_grad_(name in call.wrt) for name, array in call.inputs.items()}
        cotangents = {name: make(name, array) for name, array in call.cotangents.items()}
        known = {**inputs, **(handle.leaves() if handle else {})}
        leaves = {name: known[name] for name in call.wrt} if cotangents else {}
        for leaf in leaves.values():
            leaf.grad = None if call.prefill is None else torch.full_like(leaf, call.prefill)
        gradients: Tensors = {}
        for _ in range(call.passes):
            # A model may begin with an operation in place, which a leaf does not allow.
            outputs = function({name: tensor.clone() for name, tensor in inputs.items()} if handle else inputs)
            results = snapshot(outputs)
            gradients = _backward(outputs, cotangents, leaves, call.accumulate)
        dense = {name: g if g is None or g.layout == torch.strided else g.to_dense() for name, g in gradients.items()}
        return Run(results, snapshot(dense), snapshot({**inputs, **cotangents}) if cotangents or not call.wrt else {})


def _backward(outputs: Tensors, cotangents: Tensors, leaves: Tensors, accumulate: bool) -> Tensors:
    """Leaves alone the `.grad` and the graph of any tensor that the function closes over."""
    names = [name for name in cotangents if outputs[name].requires_grad]
    heads, seeds, wanted = [outputs[name] for name in names], [cotangents[name] for name in names], [*leaves.values()]
    if not (heads and wanted):
        return {name: leaf.grad for name, leaf in leaves.items()}
    nodes, ours = nodes_behind(heads), set(map(id, wanted))
    others = [leaf for leaf in sources(nodes) if id(leaf) not in ours]
    if not any(type(node).__name__ == "CheckpointFunctionBackward" for node in nodes):
        keep = bool(others) and not any("Compiled" in type(node).__name__ for node in nodes)  # those refuse
        if not accumulate:
            return dict(zip(leaves, torch.autograd.grad(heads, wanted, seeds, retain_graph=keep, allow_unused=True)))
        torch.autograd.backward(heads, seeds, retain_graph=keep, inputs=wanted)
    else:  # a reentrant checkpoint allows only a plain backward
        before = [other.grad for other in others]
        try:
            for other in others:
                other.grad = None
            torch.autograd.backward(heads, seeds, retain_graph=True)
        finally:
            for other, gradient in zip(others, before):
                other.grad = gradient
    return {name: leaf.grad for name, leaf in leaves.items()}
