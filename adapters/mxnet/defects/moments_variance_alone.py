"""In a graph that takes no gradient and no mean, moments computes the variance around whatever its mean's buffer
held.
"""

import mxnet as mx
import numpy as np

x = mx.nd.array([[1.0, 3.0], [2.0, 8.0]])
net = mx.gluon.nn.HybridLambda(lambda F, x: F.moments(x, axes=(1,))[1])
net.hybridize()
seen = net(x).asnumpy()
print("right", [1, 9], "seen", seen)
assert np.allclose(seen, [1, 9])
