"""det has a gradient of 0 wherever the determinant is 0."""

import numpy as np
from mxnet import autograd, nd

x = nd.array([[1.0, 2.0], [2.0, 4.0]])
x.attach_grad()
with autograd.record():
    y = nd.linalg.det(x)
y.backward()
right, seen = [[4, -2], [-2, 1]], x.grad.asnumpy().tolist()
print("right", right, "seen", seen)
assert np.allclose(seen, right)
