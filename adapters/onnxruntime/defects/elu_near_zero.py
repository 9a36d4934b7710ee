import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1] x) => (float[1] y) {
        y = Elu(x)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.array([-1e-7], np.float32)})
assert abs(y[0] / -1e-7 - 1) < 1e-3, f"{y[0]}, should be -1e-07"
