import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (double[2] x) => (double[2] y) <double[2] scale = {1, 1}> {
        y = LayerNormalization<epsilon = 0.1, stash_type = 11>(x, scale)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.array([1.0, -1.0])})
assert abs(y[0] - 1.1**-0.5) < 1e-13, f"{y[0]}, should be {1.1**-0.5}"
