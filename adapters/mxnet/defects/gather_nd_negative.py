"""gather_nd counts a negative index from the end, and its backward does not."""

import mxnet as mx
from mxnet import autograd

x = mx.nd.array([[1, 2], [3, 4]])
x.attach_grad()
with autograd.record():
    y = mx.nd.gather_nd(x, mx.nd.array([[1], [-1]]))
y.backward()
right, seen = (x == y.asscalar()).asnumpy().tolist(), x.grad.asnumpy().tolist()
print("read", y.asscalar(), "right", right, "seen", seen)
assert seen == right
