"""ONNX says that both zeros become False."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1] x) => (bool[1] y) {
        small = Cast<to = 17>(x)
        y = Cast<to = 9>(small)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
(y,) = session.run(None, {"x": np.array([-0.0], np.float32)})
assert not y[0], "-0 becomes True"
