"""In inference mode the backward of MKLDNN max pooling sends the gradient to the wrong elements."""

import mxnet as mx
import numpy as np

x = mx.nd.array([[[[1, 2, 8, 3], [4, 7, 5, 6]]]])
x.attach_grad()
with mx.autograd.record(train_mode=False):
    y = mx.nd.Pooling(x, kernel=(2, 2), stride=(2, 2), pool_type="max")
y.backward(train_mode=False)
right, seen = [0, 0, 1, 0, 0, 1, 0, 0], x.grad.asnumpy().ravel()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
