"""Softplus overflows above 88."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([1])
y = eddl.Softplus(x)
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
eddl.forward(net, [Tensor.fromarray(np.array([[100]], np.float32))])
right, seen = 100, eddl.getOutput(y).getdata().ravel()
print("right", right, "seen", seen)
assert np.allclose(seen, right, atol=1e-3)
