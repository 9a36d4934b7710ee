"""Without MKLDNN, the backward of LRN overwrites the buffer under grad_req add."""

import os
import subprocess
import sys

import numpy as np

PROGRAM = """
import mxnet as mx
x = mx.nd.ones((1, 3, 1, 1))
x.attach_grad("add")
for _ in range(3):
    with mx.autograd.record():
        y = mx.nd.LRN(x, nsize=1, alpha=0, knorm=1)
    y.backward()
print(x.grad.max().asscalar())
"""
environment = {**os.environ, "MXNET_MKLDNN_ENABLED": "0"}
right, seen = 3, float(subprocess.check_output([sys.executable, "-c", PROGRAM], env=environment))
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
