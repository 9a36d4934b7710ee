"""The gradient of x ** 0 at 0 is NaN."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([1])
y = eddl.Pow(x, 0.0)
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
eddl.forward(net, [Tensor.fromarray(np.array([[0]], np.float32))])
eddl.zeroGrads(net)
y.mem_delta()
y.delta.fill_(1)
eddl.backward(net)
right, seen = 0, eddl.getDelta(x).getdata().ravel()
print("right", right, "seen", seen)
assert np.allclose(seen, right, atol=1e-3)
