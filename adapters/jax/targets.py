"""The devices that JAX sees, and the ways of running on them."""

from __future__ import annotations

import importlib.util
from dataclasses import replace
from typing import Any, Sequence

import jax
import jax.extend.backend

from dlconform.adapter import ALL_DTYPES, Capability, Cost, Reach, Route, Target

_DOCS = "https://docs.jax.dev/en/latest/_autosummary"
ROUTES = (
    Route("device_put", Reach.ALL, f"{_DOCS}/jax.device_put.html"),
    Route("at-set", Reach.ALL, f"{_DOCS}/jax.Array.at.html"),
)
_ONE_DEVICE = (
    Capability.OPERATORS,
    Capability.INFERENCE,
    Capability.NO_BACKWARD,
    Capability.VMAP,
    Capability.FORWARD_MODE,
    Capability.NESTED_FORWARD_MODE,
    Capability.SECOND_ORDER,
    Capability.WEIGHTS,
    Capability.STEP,
    Capability.MOVE,
)
_REPLICATED = (Capability.INFERENCE, Capability.WEIGHTS, Capability.REPLICAS, Capability.STEP)
_SHARDED = (*_REPLICATED, Capability.OPERATORS, Capability.SHARDS, Capability.COLLECTIVES, Capability.MICRO_BATCHES)
_FIRST_WITH_TF32 = 8.0


def discover() -> list[Target]:
    jit = Target("cpu", "jit", ALL_DTYPES, _ONE_DEVICE, Cost.MEDIUM, batched=True, routes=ROUTES)
    eager = replace(jit, mode="eager", cost=Cost.HIGH, batched=False)
    targets = [
        jit,
        eager,
        replace(jit, device="cpu:1", dtypes=("float32",), cost=Cost.HIGH),
        Target("cpu", "replicated", capabilities=_REPLICATED, cost=Cost.HIGH, routes=ROUTES, ranks=2),
    ]
    targets += [
        replace(each, environment={"JAX_NUM_CPU_DEVICES": str(each.ranks)}) for each in _sharded("cpu", 3, (2, 4, 8))
    ]
    for index, gpu in enumerate(gpus()):
        modes = [jit, eager]
        if float(gpu.compute_capability) >= _FIRST_WITH_TF32:
            modes.append(replace(jit, mode="tf32", dtypes=("float32",), arithmetic="tf32"))
        targets += [replace(mode, device=f"cuda:{index}", hardware=gpu.device_kind) for mode in modes]
    if (count := len(gpus())) > 1:
        meshes = _sharded("cuda:0", min(count, 3), [size for size in (2, 4, 8) if size <= count])
        targets += [replace(each, hardware=gpus()[0].device_kind) for each in meshes]
    for platform in plugins():
        for index, device in enumerate(jax.local_devices(backend=platform)):
            name, kind = f"{platform}:{index}", device.device_kind
            targets += [replace(mode, device=name, hardware=kind, vendor=True) for mode in (jit, eager)]
    return targets


def _sharded(device: str, ranks: int, on_request: Sequence[int]) -> list[Target]:
    """Over three devices, most axes have uneven shards, and one of 2 or 4 elements has an empty one."""
    saving = [Capability.SAVE] if importlib.util.find_spec("tensorstore") else []
    usual = Target(device, "sharded", ("float32",), (*_SHARDED, *saving), Cost.HIGH, batched=True, routes=ROUTES)
    others = [replace(usual, mode=f"sharded-{size}", ranks=size, on_request=True) for size in on_request]
    return [replace(usual, ranks=ranks), *others]


def plugins() -> list[str]:
    """The platforms that PJRT plug-ins have added. CUDA's has modes of its own."""
    return sorted(jax.extend.backend.backends().keys() - {"cpu", "cuda"})


def gpus() -> list[Any]:
    try:
        return list(jax.local_devices(backend="cuda"))
    except RuntimeError:  # this build or machine has no CUDA
        return []


def find_device(name: str) -> Any:
    platform, _, index = name.partition(":")
    return jax.local_devices(backend=platform)[int(index or 0)]


def other_device(name: str) -> Any:
    """Where a move from the named device goes."""
    return find_device("cpu:1" if name == "cpu" else "cpu")


def matmul_precision(target: Target) -> str:
    """At `tensorfloat32` only cuBLAS uses TF32. At `default` XLA's Triton kernels do too."""
    return "default" if target.arithmetic == "tf32" else "highest"
