"""Each execution provider, with graph optimizations off and fully on, and the sessions that prove it."""

from __future__ import annotations

import os
from typing import Any, Mapping

import onnx

from dlconform.adapter import ALL_DTYPES, Capability, FellBack, Reach, Route, Target

from .runtime import ort

LEVELS = {"unoptimized": "ORT_DISABLE_ALL", "optimized": "ORT_ENABLE_ALL"}
_SUFFIX = "ExecutionProvider"
_REMOTE = f"Azure{_SUFFIX}"  # it calls endpoints on the network
_OPTIONS = {"cuda": {"use_tf32": "0"}}
_API = "https://onnxruntime.ai/docs/api/python/api_summary.html"
_ROUTES = (
    Route("run", Reach.ALL, f"{_API} (InferenceSession.get_overridable_initializers)", by_name=True),
    Route("add_initializer", Reach.ALL, f"{_API} (SessionOptions.add_initializer)"),
    Route("update_inplace", Reach.ALL, f"{_API} (OrtValue.update_inplace)"),
)
_CAPABILITIES = (Capability.OPERATORS, Capability.INFERENCE, Capability.WEIGHTS, Capability.NAMES)
_PROBE = '<ir_version: 10, opset_import: ["": 21]> probe(float[2] x) => (float[2] y) { y = Relu(x) }'


def providers() -> dict[str, str]:
    """This build's providers by device name, the CPU's first."""
    names = sorted(set(ort.get_available_providers()) - {_REMOTE}, key=lambda name: (name != f"CPU{_SUFFIX}", name))
    return {name.replace(_SUFFIX, "").lower(): name for name in names}


def discover() -> list[Target]:
    return [
        Target(
            device,
            mode,
            ALL_DTYPES,
            _CAPABILITIES,
            hardware=_hardware(provider),
            routes=_ROUTES,
            gradients=False,
            vendor=device != "cpu",
        )
        for device, provider in providers().items()
        if _loads(provider)
        for mode in LEVELS
    ]


def _loads(provider: str) -> bool:
    """A build lists a provider even where its libraries or its device are missing."""
    try:
        model = onnx.parser.parse_model(_PROBE).SerializeToString()
        return provider in ort.InferenceSession(model, providers=[provider], enable_fallback=False).get_providers()
    except Exception:  # its errors have no common base
        if provider == f"CPU{_SUFFIX}":
            raise
        return False


def _hardware(provider: str) -> str:
    """The accelerator's model, or the provider's name if the runtime does not say. Empty if it runs only on the CPU."""
    devices = [each.device for each in ort.get_ep_devices() if each.ep_name == provider]
    others = [each for each in devices if each.type != ort.OrtHardwareDeviceType.CPU]
    if devices and not others:
        return ""
    return next(filter(None, (each.metadata.get("Description") for each in others)), provider)


def provider_of(target: Target) -> tuple[str, dict[str, str]]:
    return providers()[target.device], _OPTIONS.get(target.device, {})


def settings_of(target: Target) -> dict[str, str]:
    """A node that the provider lacks would otherwise run on the CPU, and pass for the provider's."""
    return {} if target.device == "cpu" else {"session.disable_cpu_ep_fallback": "1"}


def open_session(model: Any, target: Target, initializers: Mapping[str, Any]) -> Any:
    """`initializers` are OrtValues that replace the model's own, and must outlive the session."""
    options, provider = ort.SessionOptions(), provider_of(target)
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, LEVELS[target.mode])
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", "1"))
    options.log_severity_level = 4
    for key, value in {"session.intra_op.allow_spinning": "0", **settings_of(target)}.items():
        options.add_session_config_entry(key, value)
    for name, initializer in initializers.items():
        options.add_initializer(name, initializer)
    session = ort.InferenceSession(model.SerializeToString(), options, [provider], enable_fallback=False)
    if session.get_providers()[0] != provider[0]:
        raise FellBack(f"the session runs on {session.get_providers()[0]}, not on {provider[0]}", "device")
    return session
