"""In float64, a slope or an epsilon is rounded to float32."""

import mxnet as mx
import numpy as np

right, seen = -0.1, mx.nd.LeakyReLU(mx.nd.array([-1], dtype="float64"), slope=0.1).asscalar()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-12, atol=0)
