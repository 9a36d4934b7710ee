"""The gradient of x ** 0 is NaN at 0, where the function is constant."""

import mxnet as mx
import numpy as np

x = mx.nd.array([0.0], dtype="float32")
x.attach_grad()
with mx.autograd.record():
    y = x**0
y.backward()
right, seen = 0, x.grad.asscalar()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
