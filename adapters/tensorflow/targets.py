"""The devices and modes that this machine has."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

import tensorflow as tf

from dlconform.adapter import ALL_DTYPES, DTYPES, Capability, Cost, Target

from .modes import Mode, onednn_has_bfloat16
from .routes import ROUTES

_DTYPES = tuple(name for name in ALL_DTYPES if not name.endswith("fnuz"))  # it has no kernels for those
_STORED = (Capability.WEIGHTS, Capability.STEP, Capability.SAVE, Capability.INFERENCE)
_CALLS = (Capability.NO_BACKWARD, Capability.FORWARD_MODE, Capability.SECOND_ORDER)
_ONE_DEVICE = (Capability.OPERATORS, *_CALLS, Capability.NAMES, *_STORED)
_MOVABLE = (*_ONE_DEVICE, Capability.MOVE)


def configure_devices() -> None:
    """Must run before the first tensor is made."""
    host = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(host, [tf.config.LogicalDeviceConfiguration()] * 2)
    for gpu in tf.config.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)
    tf.config.set_soft_device_placement(False)


def discover_modes() -> list[Mode]:
    modes = _cpu_modes()
    for index, gpu in enumerate(tf.config.list_physical_devices("GPU")):
        modes += gpu_modes(index, tf.config.experimental.get_device_details(gpu))
    for device in tf.config.list_physical_devices():
        if device.device_type not in ("CPU", "GPU") and not device.device_type.startswith("XLA_"):
            modes += _plugged_modes(device)
    return modes


def _plugged_modes(device: Any) -> list[Mode]:
    """A pluggable device has kernels of its own, and no compiler for XLA."""
    name = f"{device.device_type}:{device.name.rpartition(':')[2]}"
    hardware = tf.config.experimental.get_device_details(device).get("device_name", device.device_type)
    eager = Mode(
        Target(name.lower(), "eager", DTYPES, _MOVABLE, hardware=hardware, routes=ROUTES, vendor=True), name, "CPU:0"
    )
    return [eager, *(mode for mode in _compiled(eager) if mode.engine != "xla")]


def _cpu_modes() -> list[Mode]:
    eager = Mode(Target("cpu", "eager", _DTYPES, _MOVABLE, routes=ROUTES), "CPU:0", "CPU:1")
    modes = [eager, *_compiled(eager)]
    if sys.platform != "darwin":  # those builds have no oneDNN
        dtypes = ("float32", "float16", "bfloat16")
        modes.append(_variant(eager, "no-onednn", dtypes=dtypes, environment={"TF_ENABLE_ONEDNN_OPTS": "0"}))
        if onednn_has_bfloat16():
            modes.append(_mixed(eager, "bfloat16", "auto_mixed_precision_onednn_bfloat16"))
    replicated = (Capability.REPLICAS, Capability.NAMES, *_STORED)
    return [*modes, _variant(eager, "mirrored", dtypes=("float32",), capabilities=replicated, cost=Cost.HIGH)]


def gpu_modes(index: int, details: dict[str, Any]) -> list[Mode]:
    hardware = details.get("device_name", "unnamed GPU")
    target = Target(f"cuda:{index}", "eager", _DTYPES, _MOVABLE, hardware=hardware, routes=ROUTES)
    eager = Mode(target, f"GPU:{index}", "CPU:0")
    modes = [eager, *_compiled(eager)]
    generation = details.get("compute_capability", (0, 0))[0]
    if generation >= 8:
        tf32 = _variant(eager, "tf32", dtypes=("float32",), capabilities=_ONE_DEVICE, arithmetic="tf32")
        # A convolution keeps its first plan when TF32 is switched. The variable only gives the target its own process.
        modes.append(_variant(tf32, "tf32", environment={"DLCONFORM_TF32": "1"}))
    if generation >= 7:
        modes.append(_mixed(eager, "float16", "auto_mixed_precision"))
    return modes


def _compiled(eager: Mode) -> list[Mode]:
    graph = _variant(eager, "graph", dtypes=("float32", "float64", "int32", "bool"), cost=Cost.MEDIUM)
    # Nested accumulators trace functions for every operation, which takes far longer than eager mode's cost allows.
    graph = _variant(graph, "graph", capabilities=(*graph.target.capabilities, Capability.NESTED_FORWARD_MODE))
    # An XLA program lives on one device, so nothing can move within it.
    xla = _variant(eager, "xla", capabilities=_ONE_DEVICE, cost=Cost.HIGH, batched=True)
    return [replace(graph, engine="graph"), replace(xla, engine="xla")]


def _mixed(eager: Mode, arithmetic: str, rewrite: str) -> Mode:
    mixed = _variant(
        eager, "mixed", dtypes=("float32",), capabilities=_ONE_DEVICE, cost=Cost.MEDIUM, arithmetic=arithmetic
    )
    return replace(mixed, engine="graph", rewrite=rewrite)


def _variant(base: Mode, name: str, **changes: Any) -> Mode:
    return replace(base, target=replace(base.target, mode=name, **changes))
