import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[0, 2, 3] x) => (float[0, 2, 3] y) <float[2] scale = {1, 1}, float[2] bias = {0, 0}> {
        y = GroupNormalization<num_groups = 2>(x, scale, bias)
    }
""")
feeds = {"x": np.ones((0, 2, 3), np.float32)}
try:
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    result = session.run(None, feeds)[0].shape
except Exception as error:
    result = error
assert result == (0, 2, 3), result
