"""max gives the whole gradient to every tied element, so that it sums to more than 1."""

import numpy as np
from mxnet import autograd, nd

x = nd.array([4.0, 4.0, 4.0, 1.0])
x.attach_grad()
with autograd.record():
    y = nd.max(x)
y.backward()
right, seen = 1, x.grad.sum().asscalar()
print("right", right, "seen", seen)
assert np.allclose(seen, right)
