"""The second derivatives of arcsinh and arccosh have the wrong sign."""

import mxnet as mx
import numpy as np

x = mx.nd.array([2.0])
x.attach_grad()
with mx.autograd.record():
    (slope,) = mx.autograd.grad(mx.nd.arcsinh(x), [x], create_graph=True)
slope.backward()
right, seen = -2 / 5**1.5, x.grad.asscalar()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
