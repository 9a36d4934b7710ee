import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 23]>
    g (float[1, 1, 3, 4] q, float[1, 1, 1, 3] mask) => (float[1, 1, 3, 4] y) {
        y = Attention(q, q, q, mask)
    }
""")
feeds = {"q": np.ones((1, 1, 3, 4), np.float32), "mask": np.zeros((1, 1, 1, 3), np.float32)}
try:
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    result = session.run(None, feeds)[0].shape
except Exception as error:
    result = error
assert result == (1, 1, 3, 4), result
