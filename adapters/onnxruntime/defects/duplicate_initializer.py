# Two initializers share a name. The runtime only logs a warning, and both layers use the later one.
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[1] x) => (float[1] y) <float[1] w = {2}, float[1] w = {3}> {
        hidden = Mul(x, w)
        y = Mul(hidden, w)
    }
""")
try:
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
except Exception:
    session = None
assert session is None, f"the model is taken, and gives {session.run(None, {'x': np.ones(1, np.float32)})[0]}"
