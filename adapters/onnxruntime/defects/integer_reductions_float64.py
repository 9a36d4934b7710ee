"""ReduceSum adds int64 in float64."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (int64[2] x) => (int64[1] y) {
        y = ReduceSum(x)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.array([2**53, 1])})
assert y[0] == 2**53 + 1, f"{y[0]}, should be {2**53 + 1}"
