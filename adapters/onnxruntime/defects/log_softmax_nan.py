"""In float64, LogSoftmax gives large positive numbers for the neighbours of a NaN."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (double[3] x) => (double[3] y) {
        y = LogSoftmax(x)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.array([1, np.nan, 0])})
assert np.isnan(y).all(), f"{y}, should be nan"
