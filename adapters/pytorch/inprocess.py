"""PyTorch in its user's process, for `check_op`, `check_model` and their kin."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
from typing import Any, ContextManager, Iterator, Mapping, Sequence

import torch

from dlconform._inprocess import trees
from dlconform._inprocess.access import StateAccess
from dlconform._inprocess.errors import BadType, users_code
from dlconform._inprocess.interface import Action, Function, InProcessBackend, ModelHandle
from dlconform._model.mismatch import Cause
from dlconform.adapter import Array, Call, Capability, Run, dtype_of

from .. import _keras, _keras_access
from .access import TorchAccess
from .handle import open_handle
from .interception import NotingCasts, Poisoning
from .keeping import keep, with_hooks
from .leaves import lost_leaf, nodes_behind, sources
from .tensors import Tensor, Tensors, lay_out, snapshot, to_array, to_tensor

_NO_GRADIENT = ("no autograd formula", "is not implemented", "Can't call numpy() on Tensor that requires grad")
_OPERATORS = (torch._ops.OpOverload, torch._ops.OpOverloadPacket, torch.library.CustomOpDef)
_RECOMPILATIONS = 1024


class TorchInProcess(InProcessBackend):
    capabilities = (Capability.LAYOUTS, Capability.ACCUMULATE)
    has_marks = True
    detaching = ".detach(), .data, .item(), .numpy(), torch.tensor(x) or torch.no_grad()"

    def __init__(self) -> None:
        self._accelerator = torch.accelerator.current_accelerator(check_available=True)
        self._indices = range(torch.accelerator.device_count() if self._accelerator else 0)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def is_model(self, value: Any) -> bool:
        return isinstance(value, torch.nn.Module)

    def for_model(self, model: Any) -> InProcessBackend:
        if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            return self
        from .torchrun import AcrossRanks, spans_ranks  # slow to import, so not at the top

        return AcrossRanks(self.device_of(next(model.parameters()))) if spans_ranks(model) else self

    def takes_arrays(self, model: Any) -> bool:
        return _keras.is_layer(model)

    def unpack(self, value: Any) -> trees.Node | None:
        definition = torch.utils._pytree.SUPPORTED_NODES.get(type(value))
        if definition is None or isinstance(value, (Mapping, tuple, list)) or dataclasses.is_dataclass(value):
            return None
        children, context = definition.flatten_fn(value)
        named = {f"[{at}]": child for at, child in enumerate(children)}
        return trees.Node(named, lambda new: definition.unflatten_fn(new, context))

    def keep(self, value: Any) -> Action | None:
        if isinstance(value, torch.Generator):
            return functools.partial(value.set_state, value.get_state())
        if _keras.is_layer(value):
            return _keras.keep_variables(value.variables)
        return keep(value) if isinstance(value, torch.Tensor) else None

    def writable(self, tensor: Tensor, original: Tensor) -> Tensor:
        # A leaf allows no operation in place.
        return with_hooks(tensor.clone(), original) if tensor.requires_grad else tensor

    def watching_dtypes(self, seen: set[str]) -> ContextManager[None]:
        return NotingCasts(seen).eagerly()

    def poisoning(self) -> ContextManager[None]:
        return Poisoning().eagerly()

    def lacks_gradient(self, error: Exception) -> bool:
        return super().lacks_gradient(error) or any(words in str(error) for words in _NO_GRADIENT)

    def own_checks(self, function: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Action]:
        def copied(_: str, x: Any) -> Any:
            return x.detach().clone().requires_grad_(x.requires_grad) if self.is_tensor(x) else x

        def opcheck() -> None:
            torch.library.opcheck(function, *trees.mapped((tuple(inputs), dict(keywords)), "", copied))

        # opcheck takes a packet only if it has one overload.
        several = isinstance(function, torch._ops.OpOverloadPacket) and function.overloads() != ["default"]
        return {"opcheck": opcheck} if isinstance(function, _OPERATORS) and not several else {}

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

    def open_handle(
        self, model: Any, inputs: Sequence[Any], keywords: Mapping[str, Any]
    ) -> ContextManager[ModelHandle]:
        return (_keras.open_handle if _keras.is_layer(model) else open_handle)(self, model, inputs, keywords)

    def state_access(self) -> StateAccess:
        return _keras_access.including_keras(TorchAccess())

    @staticmethod
    def random_state_kept() -> ContextManager[object]:
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        indices = range(torch.accelerator.device_count() if accelerator else 0)
        kept: ContextManager[object] = torch.random.fork_rng(
            indices, device_type=accelerator.type if accelerator else "cuda"
        )
        return kept

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        with self.random_state_kept(), torch.inference_mode(False), torch.enable_grad(), contextlib.ExitStack() as undo:
            _turn_off_tf32(undo)
            if "torch._dynamo" in sys.modules:  # past its limit, a compiled function silently runs eagerly
                limits = {"recompile_limit": _RECOMPILATIONS, "accumulated_recompile_limit": _RECOMPILATIONS}
                undo.enter_context(torch._dynamo.config.patch(**limits))
            undo.callback(torch.clear_autocast_cache)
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
        # A checkpoint hides its weights from the graph, and backward would add to the user's own gradients.
        for leaf in known.values() if leaves else ():
            leaf.grad = None
        for leaf in leaves.values():
            leaf.grad = None if call.prefill is None else torch.full_like(leaf, call.prefill)
        gradients: Tensors = {}
        for _ in range(call.passes):
            torch.clear_autocast_cache()  # it would keep casts of weights that have changed
            with contextlib.nullcontext() if call.training else _without_gradients():
                outputs = function(inputs)
            results = {name: _values(name, tensor) for name, tensor in outputs.items()}
            if leaves:
                # Training runs its backward pass outside autocast.
                with users_code(), torch.autocast(device.partition(":")[0].replace("lazy", "cpu"), enabled=False):
                    gradients = _backward(outputs, cotangents, leaves, call.accumulate, plainly=handle is not None)
        dense = {name: g if g is None or g.layout == torch.strided else g.to_dense() for name, g in gradients.items()}
        is_probe = handle is not None or (call.wrt and not cotangents)
        return Run(results, snapshot(dense), {} if is_probe else snapshot({**inputs, **cotangents}))

    def pullback(self, function: Function, inputs: Tensors, cotangents: Tensors, wrt: Sequence[str]) -> Tensors:
        outputs = function(inputs)
        names = [name for name in cotangents if outputs[name].requires_grad]
        heads, seeds = [outputs[name] for name in names], [cotangents[name] for name in names]
        found = torch.autograd.grad(heads, [inputs[name] for name in wrt], seeds, create_graph=True, allow_unused=True)
        return dict(zip(wrt, found))


def _turn_off_tf32(undo: contextlib.ExitStack) -> None:
    """Through both of PyTorch's sets of switches: `cudnn.flags` raises if they disagree."""
    backends = torch.backends
    libraries = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul
    for library in libraries:
        undo.callback(setattr, library, "fp32_precision", library.fp32_precision)
    with contextlib.suppress(RuntimeError):  # the user has used only the newer ones, and they disagree already
        undo.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        backends.cudnn.allow_tf32 = False
    with contextlib.suppress(RuntimeError):
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    for library in libraries:
        if library.fp32_precision not in ("none", "ieee"):
            library.fp32_precision = "ieee"


@contextlib.contextmanager
def _without_gradients() -> Iterator[None]:
    """The fast path of PyTorch's transformer layers returns zeros for padding on purpose, so it stays off."""
    fast = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast)


def _values(name: str, tensor: Tensor) -> Array:
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta:
        raise BadType(f"{name} must be a dense tensor that holds values. Wrap the code so that it returns one")
    # A format that NumPy lacks, such as float8, is compared as the numbers that it holds.
    return to_array(tensor.float() if tensor.is_floating_point() and tensor.itemsize == 1 else tensor).copy()


def _backward(outputs: Tensors, cotangents: Tensors, leaves: Tensors, accumulate: bool, plainly: bool) -> Tensors:
    """Leaves alone the `.grad` and the graph of any tensor that the function closes over.

    `plainly` is as training does it, which also runs the hooks that follow accumulation.
    """
    names = [name for name in cotangents if outputs[name].requires_grad]
    heads, seeds, wanted = [outputs[name] for name in names], [cotangents[name] for name in names], [*leaves.values()]
    if not heads:
        return {name: leaf.grad for name, leaf in leaves.items()}
    nodes, ours = nodes_behind(heads), set(map(id, wanted))
    others = [leaf for leaf in sources(nodes) if id(leaf) not in ours]
    retain = (plainly or bool(others)) and not any("Compiled" in type(node).__name__ for node in nodes)  # those refuse
    # A reentrant checkpoint allows only a plain backward.
    if plainly or any(type(node).__name__ == "CheckpointFunctionBackward" for node in nodes):
        before = [other.grad for other in others]
        try:
            for other in others:
                other.grad = None
            torch.autograd.backward(heads, seeds, retain_graph=retain)
        finally:
            for other, gradient in zip(others, before):
                other.grad = gradient
    elif accumulate:
        torch.autograd.backward(heads, seeds, retain_graph=retain, inputs=wanted)
    else:
        return dict(zip(leaves, torch.autograd.grad(heads, wanted, seeds, retain_graph=retain, allow_unused=True)))
    return {name: leaf.grad for name, leaf in leaves.items()}
