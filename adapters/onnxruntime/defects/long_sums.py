"""Sums of squares add one term after another in float32, which leaves a long one under four digits."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1, 1, 1, 1048576] x) => (float[1, 1, 1] y) {
        axes = Constant<value_ints = [3]>()
        y = ReduceSumSquare<keepdims = 0>(x, axes)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
x = np.random.default_rng(0).standard_normal((1, 1, 1, 2**20), np.float32)
(y,), right = session.run(None, {"x": x}), np.square(x, dtype=np.float64).sum()
assert abs(y.item() - right) < 4e-5 * right, f"{y.item()}, should be {right}"
