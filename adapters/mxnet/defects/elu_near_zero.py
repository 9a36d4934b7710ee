"""MKLDNN's ELU computes exp(x) - 1, and so loses its digits near 0."""

import mxnet as mx
import numpy as np

right, seen = -1e-8, mx.nd.LeakyReLU(mx.nd.array([-1e-8]), act_type="elu", slope=1).asscalar()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-1, atol=0)
