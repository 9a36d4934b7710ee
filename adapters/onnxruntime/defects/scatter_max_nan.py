"""ScatterElements and ScatterND lose a NaN when they reduce by max or min."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[2] x, int64[2] i, float[2] u) => (float[2] y) {
        y = ScatterElements<reduction = "max">(x, i, u)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.float32([1, np.nan]), "i": np.arange(2), "u": np.float32([np.nan, 1])})
assert np.isnan(y).all(), f"{y}, should be nan"
