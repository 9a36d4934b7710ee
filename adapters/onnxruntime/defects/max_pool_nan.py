"""Max pooling skips a NaN."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1, 1, 4] x) => (float[1, 1, 1] y) {
        y = MaxPool<kernel_shape = [4]>(x)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.float32([[[1, np.nan, 3, 2]]])})
assert np.isnan(y).all(), f"{y.item()}, should be nan"
