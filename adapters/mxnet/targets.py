"""The contexts that MXNet sees, and the ways of running on them."""

from __future__ import annotations

import ctypes
from dataclasses import replace
from typing import Any

import mxnet as mx

from dlconform.adapter import Capability, Reach, Route, Target

# By default a graph of two operators or fewer is differentiated imperatively, whatever the mode.
HYBRID_FLAGS: dict[str, dict[str, Any]] = {
    "hybrid": {"inline_limit": 0},
    "static": {"inline_limit": 0, "static_alloc": True, "static_shape": True},
}

_DOCS = "https://mxnet.apache.org/versions/1.9.0/api/python/docs/api"
_EXECUTOR_DOCS = "https://mxnet.apache.org/versions/1.6.0/api/python/docs/api/mxnet/executor/index.html"
_GLUON_ROUTES = (
    Route("set_data", Reach.ALL, f"{_DOCS}/gluon/parameter.html"),
    Route("slice-assign", Reach.LOCAL, f"{_DOCS}/gluon/parameter.html"),
    Route("load_parameters", Reach.ALL, f"{_DOCS}/gluon/block.html", bulk=True, by_name=True),
)
_SYMBOL_ROUTES = (Route("slice-assign", Reach.ALL, _EXECUTOR_DOCS),)

_STORED = (Capability.INFERENCE, Capability.WEIGHTS, Capability.SAVE)
_BUFFERS = (Capability.ACCUMULATE, Capability.OVERWRITE)
_SYMBOL = (Capability.OPERATORS, Capability.NO_BACKWARD, *_BUFFERS, *_STORED, Capability.NAMES)
_GLUON = (*_SYMBOL, Capability.STEP, Capability.MOVE)
_IMPERATIVE = (*_GLUON, Capability.SECOND_ORDER, Capability.WRITES)
_CONTEXTS = (*_STORED, Capability.REPLICAS, Capability.STEP)


def discover() -> list[Target]:
    eager = Target(
        "cpu", "eager", ("float32", "float64", "float16", "int64", "int32"), _IMPERATIVE, routes=_GLUON_ROUTES
    )
    single = replace(eager, dtypes=("float32",))
    modes = [
        eager,
        *(replace(single, mode=mode, capabilities=_GLUON) for mode in HYBRID_FLAGS),
        replace(single, mode="symbol", capabilities=_SYMBOL, routes=_SYMBOL_ROUTES),
    ]
    targets = [*modes, replace(single, device="cpu:1"), replace(single, mode="contexts", capabilities=_CONTEXTS)]
    features = mx.runtime.Features()
    if features.is_enabled("MKLDNN"):
        targets.append(replace(single, mode="no-mkldnn", environment={"MXNET_MKLDNN_ENABLED": "0"}))
    for index in range(count_gpus()):
        targets += [replace(mode, device=f"cuda:{index}", hardware=_gpu_model(index)) for mode in modes]
    return targets


def find_context(device: str) -> Any:
    kind, _, index = device.partition(":")
    return (mx.gpu if kind == "cuda" else mx.cpu)(int(index or 0))


def other_context(device: str) -> Any:
    """Where a move from the named device goes."""
    return mx.cpu(1 if device == "cpu" else 0)


def count_gpus() -> int:
    try:
        return int(mx.context.num_gpus())
    except mx.MXNetError:  # a CUDA build on a machine without a working driver
        return 0


def _gpu_model(index: int) -> str:
    """MXNet has no call for this, so the driver is asked."""
    driver = ctypes.CDLL("libcuda.so.1")
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    failed = driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), index)
    return "unknown GPU" if failed or driver.cuDeviceGetName(name, len(name), device) else name.value.decode()
