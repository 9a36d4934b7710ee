# add_initializer replaces the model's weight 2 by 5. The fusion of Conv and Mul still reads the 2.
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1, 1, 1] x) => (float[1, 1, 1] y) <float[1, 1, 1] w = {2}, float gain = {3}> {
        product = Conv(x, w)
        y = Mul(product, gain)
    }
""")
weight = ort.OrtValue.ortvalue_from_numpy(np.full((1, 1, 1), 5, np.float32))
options = ort.SessionOptions()
options.add_initializer("w", weight)
session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.ones((1, 1, 1), np.float32)})
assert y.item() == 15, f"{y.item()}, should be 15"
