"""BatchNormalization averages its weights' gradients over the batch, where every other layer sums them."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([1])
y = eddl.BatchNormalization(x, True)
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
eddl.forward(net, [Tensor.fromarray(np.array([[1], [2], [3], [4]], np.float32))])
eddl.zeroGrads(net)
y.mem_delta()
y.delta.fill_(1)
eddl.backward(net)
right, seen = 4, eddl.getGradient(y, 1).getdata().ravel()
print("right", right, "seen", seen)
assert np.allclose(seen, right, atol=1e-3)
