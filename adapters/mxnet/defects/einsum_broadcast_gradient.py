"""einsum gives a wrong gradient to an operand that is broadcast along an axis of size 1."""

import mxnet as mx
import numpy as np

a, b = mx.np.ones((1, 1, 1)), mx.np.array([2, 3, 5]).reshape(3, 1, 1)
a.attach_grad()
with mx.autograd.record():
    y = mx.np.einsum("...ij,...jk->...ik", a, b)
y.backward(mx.np.array([1, 10, 100]).reshape(3, 1, 1))
right, seen = 532, a.grad.item()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
