"""With create_graph, the gradient of an MKLDNN deconvolution ends in a segmentation fault or an internal error."""

import subprocess
import sys

PROGRAM = """
import mxnet as mx
x, w, b = mx.nd.ones((2, 2, 3, 4)), mx.nd.ones((2, 3, 3, 3)), mx.nd.ones(3)
for leaf in (x, w, b):
    leaf.attach_grad()
with mx.autograd.record():
    y = mx.nd.Deconvolution(x, w, b, kernel=(3, 3), stride=(2, 2), pad=(1, 1), num_filter=3, no_bias=False)
    mx.autograd.grad([y], [x, w, b], [mx.nd.ones(y.shape)], create_graph=True)
mx.nd.waitall()
"""
done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
print("right: a gradient; seen:", done.stderr.strip()[-200:])
assert "Segmentation fault" not in done.stderr and "could not execute a primitive" not in done.stderr
