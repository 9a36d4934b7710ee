"""With a negative alpha, MXNet's own kernels for ELU and leaky ReLU take the gradient's branch from
the output's sign."""

import math

import mxnet as mx
import numpy as np

x = mx.nd.array([-1.0], dtype="float64")
x.attach_grad()
with mx.autograd.record():
    y = mx.nd.LeakyReLU(x, act_type="elu", slope=-0.5)
y.backward()
right, seen = -0.5 * math.exp(-1), x.grad.asscalar()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
