"""MKLDNN's ReLU turns NaN into 0."""

import mxnet as mx
import numpy as np

seen = mx.nd.Activation(mx.nd.full((2, 3, 2, 2), np.nan), act_type="relu").asnumpy()
print("right", np.nan, "seen", seen.flat[0])
assert np.isnan(seen).all()
