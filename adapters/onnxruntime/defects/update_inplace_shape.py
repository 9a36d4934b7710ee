import contextlib
import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime as ort

weight = ort.OrtValue.ortvalue_from_numpy(np.zeros((2, 3), np.float32))
with contextlib.suppress(RuntimeError):
    weight.update_inplace(np.ones((3, 2), np.float32))
assert not weight.numpy().any(), "a 3x2 array was written to a 2x3 tensor"
