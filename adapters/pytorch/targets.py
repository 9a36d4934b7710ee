"""Finds the devices and modes that this machine has."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import shutil
from dataclasses import replace
from typing import Callable, Sequence

import torch

from dlconform.adapter import ALL_DTYPES, DTYPES, FLOAT8, Capability, Cost, Target, Unsupported

from .modes import MODES
from .routes import DDP_ROUTES, ROUTES, SHARDED_ROUTES

_STATE = (Capability.INFERENCE, Capability.WEIGHTS, Capability.STEP, Capability.SAVE, Capability.NAMES)
_RANKS = (Capability.REPLICAS, Capability.MICRO_BATCHES)
_FIRST_ORDER = (Capability.OPERATORS, Capability.ACCUMULATE, Capability.NO_BACKWARD, *_STATE)
_ANY_ORDER = (*_FIRST_ORDER, Capability.FORWARD_MODE, Capability.NESTED_FORWARD_MODE, Capability.SECOND_ORDER)
_VIEWS = (Capability.LAYOUTS, Capability.OFFSETS, Capability.WRITES, Capability.CALLS)
_SWITCHES = (Capability.GRAD_MODES, Capability.NAN_MEMORY, Capability.VMAP)
_STRIDED = (*_ANY_ORDER, *_VIEWS, *_SWITCHES)
_EVERYTHING = (*_STRIDED, Capability.MOVE)
_WITHOUT_FLOAT64 = tuple(dtype for dtype in DTYPES if dtype != "float64")
_STORED_ONLY = (*FLOAT8, "uint16", "uint32", "uint64")
"""Even the CPU does not add these."""
_FRONT_END = "aot_eager"
"""Dynamo and AOTAutograd, on eager kernels."""
_DECOMPOSING = "aot_eager_decomp_partition"
"""Inductor's decompositions and partitioner, without its generated code."""


@functools.lru_cache(maxsize=None)
def register_lazy_device() -> bool:
    """Whether this build has the lazy device. A second registration would raise."""
    try:
        importlib.import_module("torch._lazy.ts_backend").init()
    except (ImportError, AttributeError, RuntimeError):
        return False
    return True


def discover() -> list[Target]:
    targets = _cpu_targets()
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        targets += _cuda_targets(index) if _has_kernels(index) else []
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator is not None and accelerator.type != "cuda":
        for index in range(torch.accelerator.device_count()):
            targets += _vendor_targets(torch.device(accelerator.type, index))
    on_request = [each for target in targets if target.compiler for each in _with_options(target)]
    for compiler in (_FRONT_END, _DECOMPOSING):
        on_request += [replace(_compiled(each, compiler), on_request=True) for each in _compilable(targets)]
    return targets + on_request


def compiled_targets(compiler: str) -> list[Target]:
    """One on each device, and its further modes."""
    if compiler != "inductor":  # which is always installed, and takes long over its first graph
        _require_installed(compiler)
    targets = [replace(_compiled(each, compiler), vendor=True) for each in _compilable(discover())]
    return targets + [each for target in targets for each in _with_options(target)]


def _require_installed(compiler: str) -> None:
    """PyTorch also lists compilers whose packages it only imports at the first graph."""
    try:
        torch.compile(lambda x: x + x, backend=compiler, fullgraph=True)(torch.ones(2))
    except Exception as error:  # any other error is for the checks to report
        if isinstance(cause := getattr(error, "inner_exception", error), ImportError):
            raise Unsupported(f"the compiler {compiler} is not installed: {cause}") from None


def _compilable(targets: list[Target]) -> list[Target]:
    return [each for each in targets if each.mode == "eager" and each.device != "lazy"]


def _vendor_targets(device: torch.device) -> list[Target]:
    """PyTorch has no general way to ask what a device can do, so this tries."""
    from torch._inductor.codegen import common  # slow to import, so not at the top

    module = torch.get_device_module(device)
    name = module.get_device_name(device.index) if hasattr(module, "get_device_name") else device.type
    eager = replace(_eager(str(device), _dtypes_of(device), str(name)), vendor=True)
    targets = [eager, _channels_last(eager)]
    arithmetic = str(torch.get_autocast_dtype(device.type)).rpartition(".")[2]
    if arithmetic in eager.dtypes and _succeeds(lambda: torch.autocast(device.type)):
        targets.append(_mixed(eager, "autocast", arithmetic))
    common.init_backend_registration()
    if common.get_scheduling_for_device(device.type):
        targets.append(_compiled(eager, "inductor"))
    return targets


def _dtypes_of(device: torch.device) -> tuple[str, ...]:
    """Those in which it gets as far as in float32, of copying a tensor and adding two."""

    def reach(dtype: str) -> int:
        ones = torch.ones(1, dtype=getattr(torch, dtype))
        return _succeeds(lambda: ones.to(device).cpu()) + _succeeds(lambda: (ones.to(device) + ones.to(device)).cpu())

    needed = {dtype: min(reach("float32"), 1 if dtype in _STORED_ONLY else 2) for dtype in ALL_DTYPES}
    return tuple(dtype for dtype in ALL_DTYPES if reach(dtype) >= needed[dtype])


def _succeeds(action: Callable[[], object]) -> bool:
    try:
        action()
    except Exception:
        return False
    return True


def _cpu_targets() -> list[Target]:
    eager = _eager("cpu", ALL_DTYPES)
    has_lazy = register_lazy_device()
    targets = [eager if has_lazy else replace(eager, capabilities=_STRIDED)]
    if torch.backends.mkldnn.is_available():  # which has no float64 kernels
        targets.append(replace(eager, mode="no-onednn", dtypes=_WITHOUT_FLOAT64, capabilities=_STRIDED))
    targets += [
        _channels_last(eager),
        replace(eager, mode="scalar", capabilities=_STRIDED, environment={"ATEN_CPU_CAPABILITY": "default"}),
        _mixed(eager, "autocast", "bfloat16"),
    ]
    if any(shutil.which(compiler) for compiler in (os.environ.get("CXX", "g++"), "clang++", "cl")):
        targets.append(_compiled(eager, "inductor"))
    if has_lazy:  # its kernels are the CPU's; its tensors have no strides and cannot be dual (make_dual segfaults)
        capabilities = (*_FIRST_ORDER, Capability.SECOND_ORDER, Capability.MOVE)
        targets.append(replace(eager, device="lazy", dtypes=("float32",), capabilities=capabilities, cost=Cost.MEDIUM))
    if torch.distributed.is_available() and torch.distributed.is_gloo_available():
        targets += [_ddp(eager), *_sharded(eager, 3, (2, 4, 8))]
    return targets


def _has_kernels(index: int) -> bool:
    """A build lists even the cards that it was not compiled for, as one for CUDA 13 does a V100."""
    try:
        torch.ones(1, device=f"cuda:{index}").cpu()
    except RuntimeError as error:
        return not re.search("no kernel image is available|invalid device function", str(error))
    return True


def _has_triton() -> bool:
    """Triton builds the launcher of its kernels with a C compiler."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    return bool(importlib.util.find_spec("triton")) and any(map(shutil.which, compilers))


def _cuda_targets(index: int) -> list[Target]:
    card = torch.cuda.get_device_properties(index)
    since_ampere = card.major >= 8
    dtypes = tuple(dtype for dtype in ALL_DTYPES if since_ampere or dtype != "bfloat16")
    eager = _eager(f"cuda:{index}", dtypes, card.name)
    targets = [eager, _channels_last(eager), _mixed(eager, "autocast", "bfloat16" if since_ampere else "float16")]
    if since_ampere and not torch.version.hip:
        targets.append(_mixed(eager, "tf32", "tf32"))
    if card.major >= 7 and _has_triton():
        targets.append(_compiled(eager, "inductor"))
    has_nccl = torch.distributed.is_available() and torch.distributed.is_nccl_available()
    if index == 0 and torch.cuda.device_count() > 1 and has_nccl:
        # A process of its own: NCCL ends the process when a collective times out.
        count = torch.cuda.device_count()
        grouped = [_ddp(eager), *_sharded(eager, min(count, 3), [size for size in (2, 4, 8) if size <= count])]
        targets += [replace(each, environment={"NCCL_SOCKET_IFNAME": "lo"}) for each in grouped]
    return targets


def _eager(device: str, dtypes: tuple[str, ...], hardware: str = "") -> Target:
    return Target(device, "eager", dtypes, _EVERYTHING, hardware=hardware, routes=ROUTES)


def _channels_last(eager: Target) -> Target:
    return replace(eager, mode="channels-last", capabilities=_ANY_ORDER)


def _mixed(eager: Target, mode: str, arithmetic: str) -> Target:
    return replace(eager, mode=mode, dtypes=("float32",), capabilities=_STRIDED, arithmetic=arithmetic)


def _compiled(eager: Target, compiler: str) -> Target:
    capabilities = (*_FIRST_ORDER, *_VIEWS, *_SWITCHES)  # a compiled function takes no dual tensor or double backward
    mode = f"compile-{compiler}" if compiler in ("eager", "tf32", "ddp", "fsdp", "dtensor", *MODES) else compiler
    compiled = replace(eager, mode=mode, compiler=compiler, capabilities=capabilities, cost=Cost.HIGH, batched=True)
    return compiled if (eager.device, compiler) == ("cpu", _FRONT_END) else replace(compiled, front_end=_FRONT_END)


def _with_options(compiled: Target) -> list[Target]:
    """The modes in which a compiler runs other code. Only a partitioner like Inductor's heeds `recompute`."""
    options = ["dynamic", "no-grad", *["recompute"] * (compiled.compiler in ("inductor", _DECOMPOSING))]
    name = compiled.compiler
    return [replace(compiled, mode=f"{name}-{each}", gradients=each != "no-grad", on_request=True) for each in options]


def _ddp(eager: Target) -> Target:
    capabilities, dtypes = (*_STATE, *_RANKS), ("float32", "float64")
    return replace(eager, mode="ddp", dtypes=dtypes, capabilities=capabilities, routes=DDP_ROUTES, ranks=2)


def _sharded(eager: Target, ranks: int, on_request: Sequence[int]) -> list[Target]:
    """Over three ranks, most axes have uneven shards, and one of 2 or 4 elements has an empty one."""
    capabilities = (*(each for each in _STATE if each is not Capability.NAMES), *_RANKS, Capability.SHARDS)
    fsdp = replace(eager, mode="fsdp", dtypes=("float32",), capabilities=capabilities, routes=SHARDED_ROUTES)
    of_tensors = (Capability.OPERATORS, Capability.COLLECTIVES, Capability.LAYOUTS)
    dtensor = replace(fsdp, mode="dtensor", capabilities=(*capabilities, *of_tensors))
    usual = [replace(each, cost=Cost.MEDIUM, ranks=ranks) for each in (fsdp, dtensor)]
    return usual + [
        replace(each, mode=f"{each.mode}-{size}", ranks=size, on_request=True) for each in usual for size in on_request
    ]
