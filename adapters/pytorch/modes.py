"""The ways of running, each with the proof that it took effect."""

from __future__ import annotations

import contextlib
import os
import types
import warnings
import weakref
from typing import Any, Callable, ClassVar, Iterator

import torch

from dlconform.adapter import FellBack, Target, require

from .refusals import CPU_FALLBACK
from .tensors import Tensor, Tensors

Forward = Callable[[Tensors], Tensors]

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_RESETS_BETWEEN_CACHE_CLEARS = 32
RECOMPUTE = {"activation_memory_budget": 0.0}
"""The partitioner saves only the inputs, and the backward graph computes all else again."""
_AROUND: dict[str, Callable[[], Any]] = {
    # Attributes reach Dynamo in closures, where it would make them symbolic too. A user's are literals.
    "dynamic": lambda: torch._dynamo.config.patch(specialize_int=True, specialize_float=True),
    "no-grad": torch.no_grad,
    "recompute": lambda: torch._functorch.config.patch(RECOMPUTE),
}


def prove_placement(tensors: Tensors, device: torch.device) -> None:
    for name, tensor in tensors.items():
        if tensor is not None and (tensor.device.type, tensor.device.index or 0) != (device.type, device.index or 0):
            raise FellBack(f"{name} is on {tensor.device}, not on {device}", "device")


@contextlib.contextmanager
def _switched(owner: Any, flag: str, value: bool) -> Iterator[None]:
    before = getattr(owner, flag)
    setattr(owner, flag, value)
    try:
        yield
    finally:
        setattr(owner, flag, before)


@contextlib.contextmanager
def _refusing_the_cpu() -> Iterator[None]:
    """A device that lends an operator to the CPU at most warns of it, and by default only once."""
    before = torch.is_warn_always_enabled()
    torch.set_warn_always(True)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", f"(?s).*{CPU_FALLBACK}")
            yield
    finally:
        torch.set_warn_always(before)


class Eager:
    """Plain PyTorch, and the base of the other modes. Each executor has a mode object of its own."""

    def __init__(self, target: Target) -> None:
        self.arithmetic, self._is_vendors = target.arithmetic, bool(target.vendor and target.hardware)

    def settings(self, device: torch.device) -> contextlib.AbstractContextManager[Any]:
        """Global switches that hold over the forward and the backward pass."""
        stack = contextlib.ExitStack()
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
            for library in (torch.backends.cuda.matmul, torch.backends.cudnn):
                stack.enter_context(_switched(library, "allow_tf32", self.arithmetic == "tf32"))
        if self._is_vendors:
            stack.enter_context(_refusing_the_cpu())
        return stack

    def arrange(self, tensor: Tensor) -> Tensor:
        """An input, weight or cotangent as this mode keeps it in memory."""
        return tensor

    def forward(self, function: Forward, inputs: Tensors, device: torch.device) -> Tensors:
        return function(inputs)

    def prove(self, leaves: Tensors, device: torch.device) -> None:
        """Raise FellBack unless the mode is in effect. Called under `settings`, after the forward pass."""
        claims_tf32 = self.arithmetic == "tf32"
        if (claims_tf32 or device.type == "cuda") and _rounds_to_tf32(device) != claims_tf32:
            raise FellBack(f"float32 matrix products on {device} {'do not use' if claims_tf32 else 'use'} TF32")

    def expect_other_calls(self) -> None:
        """Called before the first forward pass, if sizes or Python scalars will change."""

    def close(self) -> None:
        """Release what the mode holds for its executor."""


def _rounds_to_tf32(device: torch.device) -> bool:
    size = 256  # large enough for tensor cores to be chosen
    probe = torch.full((size, size), 1 + 2**-14, device=device)  # TF32 keeps 10 bits
    return not torch.equal(probe @ torch.eye(size, device=device), probe)


class NoOneDnn(Eager):
    def settings(self, device: torch.device) -> contextlib.AbstractContextManager[Any]:
        return _switched(torch.backends.mkldnn, "enabled", False)

    def prove(self, leaves: Tensors, device: torch.device) -> None:
        images, kernel = torch.empty(2, 2, 8, 8), torch.empty(2, 2, 5, 5)
        chosen = torch._C._select_conv_backend(images, kernel, None, [1, 1], [0, 0], [1, 1], False, [0, 0], 1)
        if "Mkldnn" in chosen.name:
            raise FellBack("convolutions are still sent to oneDNN")


class Scalar(Eager):
    def prove(self, leaves: Tensors, device: torch.device) -> None:
        instruction_set = torch.backends.cpu.get_cpu_capability()
        if instruction_set not in ("DEFAULT", "NO AVX"):
            raise FellBack(f"the kernels in use are those for {instruction_set}, not the scalar ones")


class ChannelsLast(Eager):
    def arrange(self, tensor: Tensor) -> Tensor:
        return tensor.to(memory_format=_CHANNELS_LAST.get(tensor.dim(), torch.preserve_format))

    def prove(self, leaves: Tensors, device: torch.device) -> None:
        super().prove(leaves, device)
        images = {name: tensor for name, tensor in leaves.items() if tensor.dim() in _CHANNELS_LAST}
        require(images, "PyTorch has channels-last only for tensors with 4 or 5 axes")
        for name, tensor in images.items():
            if not tensor.is_contiguous(memory_format=_CHANNELS_LAST[tensor.dim()]):
                raise FellBack(f"{name} has strides {tensor.stride()}, which are not channels-last")


class Autocast(Eager):
    def forward(self, function: Forward, inputs: Tensors, device: torch.device) -> Tensors:
        dtype = getattr(torch, self.arithmetic)
        with torch.autocast(device.type, dtype):  # PyTorch's docs keep the backward pass outside
            probe = torch.ones(1, 1, device=device)
            seen = (probe @ probe).dtype
            if seen != dtype:
                raise FellBack(f"under autocast a matrix product is {seen}, not {dtype}")
            return function(inputs)


def _call_and_tell_if_traced(function: Forward, inputs: Tensors) -> tuple[Tensors, bool]:
    return function(inputs), torch.compiler.is_compiling()


def _call_and_tell_if_symbolic(function: Forward, inputs: Tensors) -> tuple[Tensors, bool]:
    """Sizes of 0 and 1 are always constants."""
    sizes = [size for tensor in inputs.values() if torch.is_tensor(tensor) for size in tensor.shape]
    constant = [torch.fx.experimental.symbolic_shapes.has_static_value(size) and size > 1 for size in sizes]
    return function(inputs), torch.compiler.is_compiling() and not any(constant)


def _keep_headers_with_kernels() -> None:
    """Inductor would share precompiled headers among all builds and compilers, in the system's temporary folder."""
    from torch._inductor import codecache  # slow to import, so not at the top

    codecache._HEADER_DIR = os.path.join(codecache.cache_dir(), "precompiled_headers")
    codecache._HEADER_LOCK_DIR = os.path.join(codecache._HEADER_DIR, "locks")


class Compiled(Eager):
    """`torch.compile` with the target's compiler."""

    _in_use: ClassVar[weakref.WeakSet[Compiled]] = weakref.WeakSet()
    _resets = 0

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        _keep_headers_with_kernels()
        # Dynamo keeps compiled code, and counts recompilations, by code object: each executor needs its own.
        self._option = option_of(target)
        dynamic = self._option == "dynamic"
        entry = _call_and_tell_if_symbolic if dynamic else _call_and_tell_if_traced
        self._entry = types.FunctionType(entry.__code__.replace(), globals())
        self._compiled = torch.compile(self._entry, backend=target.compiler, fullgraph=True, dynamic=dynamic)
        self._compiler = target.compiler
        self._in_use.add(self)

    def expect_other_calls(self) -> None:
        if self._option != "dynamic":  # by default, PyTorch makes symbolic what it has seen change
            self._compiled = torch.compile(self._entry, backend=self._compiler, fullgraph=True)

    def forward(self, function: Forward, inputs: Tensors, device: torch.device) -> Tensors:
        outputs: Tensors
        try:
            with _AROUND.get(self._option, contextlib.nullcontext)():
                outputs, traced = self._compiled(function, inputs)
        except torch._dynamo.exc.TorchDynamoException:
            function(inputs)  # Dynamo wraps what a table entry raises; this gives it unwrapped, if that was the cause
            raise
        if not traced:
            raise FellBack(
                f"torch.compile ran the graph eagerly{', or with static shapes' * (self._option == 'dynamic')}"
            )
        return outputs

    def close(self) -> None:
        self._in_use.discard(self)
        torch._dynamo.eval_frame.remove_from_cache(self._entry.__code__)
        if self._in_use:
            return  # a reset would recompile the other executors, and so hide any weights gone stale in them
        torch.compiler.reset()
        Compiled._resets += 1
        if Compiled._resets % _RESETS_BETWEEN_CACHE_CLEARS == 0:
            from torch._inductor.utils import clear_caches  # slow to import, so not at the top

            clear_caches()


# Any other mode calls PyTorch as eager mode does.
MODES: dict[str, type[Eager]] = {
    "no-onednn": NoOneDnn,
    "scalar": Scalar,
    "channels-last": ChannelsLast,
    "autocast": Autocast,
}


def option_of(target: Target) -> str:
    """What a compiled mode's name adds to its compiler's, such as `dynamic`."""
    prefix = f"{target.compiler}-"
    return target.mode[len(prefix) :] if target.compiler and target.mode.startswith(prefix) else ""


def mode_of(target: Target) -> Eager:
    return Compiled(target) if target.compiler else MODES.get(target.mode, Eager)(target)
