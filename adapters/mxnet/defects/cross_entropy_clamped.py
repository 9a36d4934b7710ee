"""softmax_cross_entropy caps each sample's loss at 18.42."""

import mxnet as mx

seen = mx.nd.softmax_cross_entropy(mx.nd.array([[0, 30]]), mx.nd.array([0])).asnumpy().item()
print("right", 30.0, "seen", seen)
assert abs(seen - 30) < 1e-3
