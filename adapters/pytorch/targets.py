"""Finds the devices and modes that this machine has."""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import shutil
from dataclasses import replace

import torch

from dlconform.adapter import DTYPES, Capability, Cost, Target

from .routes import DDP_ROUTES, ROUTES

_STATE = (Capability.INFERENCE, Capability.WEIGHTS, Capability.STEP, Capability.SAVE, Capability.NAMES)
_FIRST_ORDER = (Capability.OPERATORS, Capability.ACCUMULATE, *_STATE)
_ANY_ORDER = (*_FIRST_ORDER, Capability.FORWARD_MODE, Capability.SECOND_ORDER)
_STRIDED = (*_ANY_ORDER, Capability.LAYOUTS)
_EVERYTHING = (*_STRIDED, Capability.MOVE)
_WITHOUT_FLOAT64 = tuple(dtype for dtype in DTYPES if dtype != "float64")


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
    if torch.backends.mps.is_available():
        targets.append(_eager("mps", _WITHOUT_FLOAT64, torch.backends.mps.get_name()))
    for index in range(torch.xpu.device_count() if torch.xpu.is_available() else 0):
        card = torch.xpu.get_device_properties(index)
        targets.append(_eager(f"xpu:{index}", DTYPES if card.has_fp64 else _WITHOUT_FLOAT64, card.name))
    return targets


def _cpu_targets() -> list[Target]:
    eager = _eager("cpu", DTYPES)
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
        targets.append(_inductor(eager))
    if has_lazy:  # its kernels are the CPU's; its tensors have no strides and cannot be dual (make_dual segfaults)
        capabilities = (*_FIRST_ORDER, Capability.SECOND_ORDER, Capability.MOVE)
        targets.append(replace(eager, device="lazy", dtypes=("float32",), capabilities=capabilities, cost=Cost.MEDIUM))
    if torch.distributed.is_available() and torch.distributed.is_gloo_available():
        targets.append(_ddp(eager))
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
    dtypes = tuple(dtype for dtype in DTYPES if since_ampere or dtype != "bfloat16")
    eager = _eager(f"cuda:{index}", dtypes, card.name)
    targets = [eager, _channels_last(eager), _mixed(eager, "autocast", "bfloat16" if since_ampere else "float16")]
    if since_ampere and not torch.version.hip:
        targets.append(_mixed(eager, "tf32", "tf32"))
    if card.major >= 7 and _has_triton():
        targets.append(_inductor(eager))
    has_nccl = torch.distributed.is_available() and torch.distributed.is_nccl_available()
    if index == 0 and torch.cuda.device_count() > 1 and has_nccl:
        # A process of its own: NCCL ends the process when a collective times out.
        targets.append(replace(_ddp(eager), environment={"NCCL_SOCKET_IFNAME": "lo"}))
    return targets


def _eager(device: str, dtypes: tuple[str, ...], hardware: str = "") -> Target:
    return Target(device, "eager", dtypes, _EVERYTHING, hardware=hardware, routes=ROUTES)


def _channels_last(eager: Target) -> Target:
    return replace(eager, mode="channels-last", capabilities=_ANY_ORDER)


def _mixed(eager: Target, mode: str, arithmetic: str) -> Target:
    return replace(eager, mode=mode, dtypes=("float32",), capabilities=_STRIDED, arithmetic=arithmetic)


def _inductor(eager: Target) -> Target:
    capabilities = (*_FIRST_ORDER, Capability.LAYOUTS)  # a compiled function takes no dual tensor or double backward
    return replace(eager, mode="inductor", capabilities=capabilities, cost=Cost.HIGH, batched=True)


def _ddp(eager: Target) -> Target:
    capabilities = (*_STATE, Capability.REPLICAS)
    return replace(eager, mode="ddp", dtypes=("float32", "float64"), capabilities=capabilities, routes=DDP_ROUTES)
