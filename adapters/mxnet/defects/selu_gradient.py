"""For negative inputs the gradient of SELU is too small."""

import math

import mxnet as mx
import numpy as np

x = mx.nd.array([-1.0], dtype="float32")
x.attach_grad()
with mx.autograd.record():
    y = mx.nd.LeakyReLU(x, act_type="selu")
y.backward()
right, seen = 1.0507009873554805 * 1.6732632423543772 * math.exp(-1), x.grad.asscalar()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
