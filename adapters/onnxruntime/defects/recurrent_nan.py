"""With a bias, LSTM and GRU clip their gates, which turns a NaN in an input or a weight into an ordinary state."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1, 1, 3] x, float[1, 12, 3] w, float[1, 24] b) => (float[1, 1, 1, 3] y) {
        y = LSTM<hidden_size = 3>(x, w, w, b)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
w, b = np.ones((1, 12, 3), np.float32), np.zeros((1, 24), np.float32)
(y,) = session.run(None, {"x": np.float32([[[np.nan, 0, 0]]]), "w": w, "b": b})
assert np.isnan(y).all(), f"{y.ravel()}, should be nan"
