"""sort has no gradient unless its axis is given."""

import mxnet as mx

x = mx.nd.array([3, 1, 2])
x.attach_grad()
error = None
try:
    with mx.autograd.record():
        y = mx.nd.sort(x)
    y.backward()
    x.grad.wait_to_read()
except mx.MXNetError as raised:
    error = raised
assert error is None, f"the gradient should be [1, 1, 1], and raises: {error}"
