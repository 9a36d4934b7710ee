"""FullyConnected gives its bias no gradient when its weight is frozen."""

import mxnet as mx
import numpy as np

x, weight, bias = mx.nd.ones((5, 2)), mx.nd.ones((1, 2)), mx.nd.zeros(1)
bias.attach_grad()
with mx.autograd.record():
    y = mx.nd.FullyConnected(x, weight, bias, num_hidden=1)
y.backward()
right, seen = 5, bias.grad.asscalar()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
