# The session packs a copy of the weight, unless session.disable_prepacking is set. Other initializers do follow.
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 1, 1, 1}> {
        y = MatMul(x, w)
    }
""")
weight = ort.OrtValue.ortvalue_from_numpy(np.ones((2, 2), np.float32))
options = ort.SessionOptions()
options.add_initializer("w", weight)
session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
feeds = {"x": np.ones((1, 2), np.float32)}
session.run(None, feeds)
weight.update_inplace(np.full((2, 2), 5, np.float32))
(y,) = session.run(None, feeds)
assert (y == 10).all(), f"{y}, should be 10"
