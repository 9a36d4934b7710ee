"""Leaky ReLU, GELU and the gradient of gammaln pass a float64 through float32, whose range it may exceed."""

import mxnet as mx

seen = mx.nd.LeakyReLU(mx.nd.array([-1e100], dtype="float64"), slope=0.25).asscalar()
print("right", -2.5e99, "seen", seen)
assert seen == -2.5e99
