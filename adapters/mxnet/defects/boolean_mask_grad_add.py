"""Asked to add its gradient, boolean_mask adds only as many elements as its input has rows."""

import mxnet as mx
from mxnet import autograd

x = mx.nd.ones((3, 3))
x.attach_grad("add")
with autograd.record():
    y = mx.nd.contrib.boolean_mask(x, mx.nd.array([1, 0, 1]))
y.backward()
right, seen = [3.0, 0.0, 3.0], x.grad.asnumpy().sum(axis=1).tolist()
print("right", right, "seen", seen)
assert seen == right
