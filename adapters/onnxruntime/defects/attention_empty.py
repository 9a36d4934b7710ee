import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 23]>
    g (float[0, 1, 3, 4] q) => (float[0, 1, 3, 4] y) {
        y = Attention(q, q, q)
    }
""")
feeds = {"q": np.ones((0, 1, 3, 4), np.float32)}
try:
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    result = session.run(None, feeds)[0].shape
except Exception as error:
    result = error
assert result == (0, 1, 3, 4), result
