"""Softplus and Softsign take their slope at the output, not at the input."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([1])
y = eddl.Add([eddl.Softplus(x), eddl.Softsign(x)])
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
eddl.forward(net, [Tensor.fromarray(np.array([[1]], np.float32))])
eddl.zeroGrads(net)
y.mem_delta()
y.delta.fill_(1)
eddl.backward(net)
right, seen = 1 / (1 + np.exp(-1)) + 1 / 4, eddl.getDelta(x).getdata().ravel()
print("right", right, "seen", seen)
assert np.allclose(seen, right, atol=1e-3)
