"""An RNN with the activation Relu turns a NaN into 0."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1, 1, 1] x, float[1, 1, 1] w) => (float[1, 1, 1, 1] y) {
        y = RNN<hidden_size = 1, activations = ["Relu"]>(x, w, w)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.float32([[[np.nan]]]), "w": np.float32([[[1]]])})
assert np.isnan(y).all(), f"{y}, should be nan"
