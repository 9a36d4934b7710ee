import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1, 1, 48] x) => (float[1, 1, 48] y) <float[1] scale = {1}, float[1] bias = {0}> {
        y = GroupNormalization<num_groups = 1>(x, scale, bias)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
x = (1000 + np.sin(np.arange(48))).astype(np.float32).reshape(1, 1, 48)
(y,) = session.run(None, {"x": x})
assert abs(y.std() - 1) < 1e-3, f"the standard deviation is {y.std()}, should be 1"
