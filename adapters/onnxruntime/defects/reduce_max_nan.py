"""ReduceMax and ReduceMin of a whole tensor skip a NaN."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[3] x) => (float y) {
        y = ReduceMax<keepdims = 0>(x)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.float32([1, np.nan, 0])})
assert np.isnan(y), f"{y}, should be nan"
