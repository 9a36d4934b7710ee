"""The optimizer fuses a Transpose into a MatMul with a vector, whose kernel then ignores the transposition."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[2, 2] a, float[2] v) => (float[2] y) {
        transposed = Transpose(a)
        y = MatMul(transposed, v)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
a, v = np.float32([[1, 2], [3, 4]]), np.float32([1, 0])
(y,) = session.run(None, {"a": a, "v": v})
assert np.array_equal(y, a.T @ v), f"{y}, should be {a.T @ v}"
