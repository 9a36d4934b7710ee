"""prod divides the product by each factor to get its gradient."""

import numpy as np
from mxnet import autograd, nd

x = nd.array([2.0, 0.0, 7.0])
x.attach_grad()
with autograd.record():
    y = nd.prod(x)
y.backward()
right, seen = [0, 14, 0], x.grad.asnumpy().tolist()
print("right", right, "seen", seen)
assert np.allclose(seen, right)
