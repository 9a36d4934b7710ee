"""A cast to float16 and back is dropped, and with it the rounding, around an operator that has no float16 kernel."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1] x) => (float[1] y) {
        half = Cast<to = 10>(x)
        negated = Neg(half)
        y = Cast<to = 1>(negated)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,), right = session.run(None, {"x": np.float32([1.3])}), -float(np.float16(1.3))
assert float(y[0]) == right, f"{float(y[0])}, should be {right}"
