"""Softmax, cumsum and norms accumulate float16 in float16, and are off by percents along 4,096 elements."""

import mxnet as mx
import numpy as np

seen = mx.nd.softmax(mx.nd.zeros(4096, dtype="float16")).asnumpy().sum(dtype=np.float64)
print("the sum of a softmax: right", 1, "seen", seen)
assert abs(seen - 1) < 0.01
