"""Add starts from +0, so the sum of two negative zeros is +0."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

a, b = eddl.Input([1]), eddl.Input([1])
y = eddl.Add([a, b])
net = eddl.Model([a, b], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
eddl.forward(net, [Tensor.full([1, 1], -0.0), Tensor.full([1, 1], -0.0)])
seen = eddl.getOutput(y).getdata().ravel()
print("right", -0.0, "seen", seen)
assert np.signbit(seen).all()
