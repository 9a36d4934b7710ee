"""A weighted loss's total weight and a batch's variance add one term after another in float32, which leaves a long
batch three digits.
"""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1048576, 1] x, int64[1048576] labels, float[1] weights) => (float y) {
        y = NegativeLogLikelihoodLoss(x, labels, weights)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
x = np.zeros((2**20, 1), np.float32)
x[0] = -(2**20)
(y,) = session.run(None, {"x": x, "labels": np.zeros(2**20, np.int64), "weights": np.float32([0.9])})
assert abs(y - 1) < 1e-4, f"{y}, should be 1"
