"""Far in its left tail, MKLDNN's softrelu gives up to 8e-6 in place of 0."""

import mxnet as mx
import numpy as np

seen = np.abs(mx.nd.Activation(mx.nd.linspace(-87, -64, 1000), act_type="softrelu").asnumpy()).max()
print("right", np.exp(-64.0), "seen", seen)
assert seen < 1e-6
