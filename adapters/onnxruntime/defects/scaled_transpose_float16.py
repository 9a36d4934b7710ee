"""In float16, the optimizer crashes on a product of a matrix with a batch that is transposed and then scaled."""

import signal
import subprocess
import sys

PROGRAM = """
import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx
import onnxruntime as ort

model = onnx.parser.parse_model('''
    <ir_version: 10, opset_import: ["": 21]>
    g (float16[2, 2] a, float16[2, 2, 2] x) => (float16[2, 2, 2] y) <float16 two = {16384}> {
        transposed = Transpose<perm = [1, 0, 2]>(x)
        scaled = Mul(transposed, two)
        y = MatMul(a, scaled)
    }
''')
onnx.checker.check_model(model, full_check=True)
ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
"""
status = subprocess.run([sys.executable, "-c", PROGRAM]).returncode
print("right exit status 0, seen", status)
assert status != -signal.SIGSEGV
