"""PoissonNLLLoss with compute_full raises while autograd records."""

import mxnet as mx
from mxnet import autograd, gluon

x = mx.nd.zeros((1, 1))
x.attach_grad()
error = None
try:
    with autograd.record():
        gluon.loss.PoissonNLLLoss(compute_full=True)(x, mx.nd.array([[2]]))
except mx.MXNetError as raised:
    error = raised
assert error is None, f"should give a loss of 1.652, and raises: {error}"
