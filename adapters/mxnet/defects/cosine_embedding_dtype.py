"""CosineEmbeddingLoss raises on float64."""

import mxnet as mx
from mxnet import gluon

x = mx.nd.ones((1, 1), dtype="float64")
error = None
try:
    gluon.loss.CosineEmbeddingLoss()(x, x, x).asnumpy()
except mx.MXNetError as raised:
    error = raised
assert error is None, f"should give a loss of 0, and raises: {error}"
