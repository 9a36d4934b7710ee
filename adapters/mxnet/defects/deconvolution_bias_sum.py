"""A 3-D Deconvolution adds its bias's gradient one term after another in float32."""

import mxnet as mx
import numpy as np

x, w, b = mx.nd.ones((1, 1, 1, 4096, 16)), mx.nd.ones((1, 1, 1, 1, 1)), mx.nd.zeros(1)
b.attach_grad()
with mx.autograd.record():
    y = mx.nd.Deconvolution(x, w, b, kernel=(1, 1, 1), num_filter=1, no_bias=False)
y.backward(mx.nd.full(y.shape, 0.1))
right, seen = float(np.float32(0.1)) * y.size, b.grad.asscalar()
print("right", right, "seen", seen)
assert abs(seen / right - 1) < 1e-5
