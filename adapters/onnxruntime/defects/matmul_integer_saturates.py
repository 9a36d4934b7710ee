"""On x86 without VNNI, the sum of two products of uint8 and int8 saturates at 16 bits."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (uint8[1, 2] a, int8[2, 1] b) => (int32[1, 1] y) {
        y = MatMulInteger(a, b)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"a": np.full((1, 2), 255, np.uint8), "b": np.full((2, 1), 127, np.int8)})
assert y[0, 0] == 64770, f"{y[0, 0]}, should be 64770"
