"""The second derivative of tanh after FullyConnected is wrong."""

import math

import mxnet as mx
import numpy as np

x, w = mx.nd.array([[0.25]]), mx.nd.array([[2.0]])
x.attach_grad()
with mx.autograd.record():
    y = mx.nd.tanh(mx.nd.FullyConnected(x, w, num_hidden=1, no_bias=True))
    (slope,) = mx.autograd.grad(y, [x], create_graph=True)
slope.backward()
right, seen = -8 * math.tanh(0.5) / math.cosh(0.5) ** 2, x.grad.asnumpy().item()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
