# ONNX's output i is input floor(i / 1.19). With six elements, and so seven outputs, the runtime computes that.
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    g (float[N] x) => (float[M] y) <float[1] scales = {1.19}> {
        y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, "", scales)
    }
""")
session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
longer, y = (session.run(None, {"x": np.arange(size, dtype=np.float32)})[0].tolist() for size in (6, 5))
assert longer[:5] == [0, 0, 1, 2, 3]
assert y == [0, 0, 1, 2, 3], y
