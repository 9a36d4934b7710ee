import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (double[1] x) => (double[1] y) {
        y = Gelu<approximate = "tanh">(x)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.array([1.0])})
right = (1 + np.tanh(np.sqrt(2 / np.pi) * 1.044715)) / 2
assert abs(y[0] - right) < 1e-13, f"{y[0]}, should be {right}"
