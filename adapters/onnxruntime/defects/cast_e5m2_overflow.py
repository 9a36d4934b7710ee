"""ONNX says that without saturation, what rounds past the largest float8e5m2 becomes infinite."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1] x) => (float[1] y) {
        small = Cast<to = 19, saturate = 0>(x)
        y = Cast<to = 1>(small)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.array([62000], np.float32)})
assert y[0] == np.inf, f"{y[0]}, should be inf"
