"""Without a scale and a bias, BatchNormalization's backward pass leaves out the variance's term."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([1])
y = eddl.BatchNormalization(x, False)
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
eddl.forward(net, [Tensor.fromarray(np.array([[1], [-1]], np.float32))])
eddl.zeroGrads(net)
y.mem_delta()
y.delta.add_(Tensor.fromarray(np.array([[1], [0]], np.float32)))
eddl.backward(net)
right, seen = [0, 0], eddl.getDelta(x).getdata().ravel()
print("right", right, "seen", seen)
assert np.allclose(seen, right, atol=1e-3)
