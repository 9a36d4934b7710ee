"""Max pooling skips a NaN."""

import mxnet as mx
import numpy as np

seen = mx.nd.Pooling(mx.nd.array([[[[1, np.nan], [3, 2]]]]), kernel=(2, 2), pool_type="max").asnumpy().item()
print("right", np.nan, "seen", seen)
assert np.isnan(seen)
