"""ONNX Runtime, forward only."""

from pathlib import Path

from dlconform.adapter import Backend

BACKEND = Backend(
    adapter="dlconform.adapters.onnxruntime.adapter:OnnxRuntimeAdapter",
    cure="pip install onnx onnxruntime",
    known_defects=Path(__file__).with_name("known_defects.toml"),
    environment={"ORT_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "{threads}", "OPENBLAS_NUM_THREADS": "{threads}"},
)
