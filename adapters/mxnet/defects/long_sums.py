"""Norms, InstanceNorm and pooling add one term after another in float32, which leaves a long sum four digits."""

import mxnet as mx
import numpy as np

x = np.random.RandomState(0).randn(1, 1, 1, 2**20).astype(np.float32)
right = np.linalg.norm(x.astype(np.float64))
seen = mx.nd.Pooling(mx.nd.array(x), global_pool=True, pool_type="lp", p_value=2).asnumpy().item()
print("right", right, "seen", seen)
assert abs(seen - right) < 2e-5 * right
