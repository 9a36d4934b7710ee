"""A float64 model with a Clip after a Relu does not load: the fusion of the two knows no double."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (double[1] x) => (double[1] y) <double low = {0}, double high = {6}> {
        positive = Relu(x)
        y = Clip(positive, low, high)
    }
""")
try:
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    result = session.run(None, {"x": np.ones(1)})[0].tolist()
except Exception as error:
    result = error
assert result == [1], result
