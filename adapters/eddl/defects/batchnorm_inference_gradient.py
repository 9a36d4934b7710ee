"""In test mode BatchNormalization's backward pass still uses the formula for training."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([1])
y = eddl.BatchNormalization(x, True)
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
y.params[3].fill_(1)  # the running variance
eddl.set_mode(net, 0)
eddl.forward(net, [Tensor.fromarray(np.array([[1], [-1]], np.float32))])
eddl.zeroGrads(net)
y.mem_delta()
y.delta.fill_(1)
eddl.backward(net)
right, seen = [1, 1], eddl.getDelta(x).getdata().ravel()
print("right", right, "seen", seen)
assert np.allclose(seen, right, atol=1e-3)
