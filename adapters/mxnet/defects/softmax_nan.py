"""MKLDNN's softmax along the last axis gives numbers beside a NaN."""

import mxnet as mx
import numpy as np

seen = mx.nd.softmax(mx.nd.array([[1.0, np.nan, 2.0]])).asnumpy()
print("right: all NaN; seen", seen)
assert np.isnan(seen).all()
