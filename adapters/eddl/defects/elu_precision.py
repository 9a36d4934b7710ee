"""Elu and Selu compute exp(x) - 1, which cancels just below 0."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([1])
y = eddl.Elu(x, 1.0)
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
eddl.forward(net, [Tensor.fromarray(np.array([[-1e-08]], np.float32))])
right, seen = -1e-08, eddl.getOutput(y).getdata().ravel()
print("right", right, "seen", seen)
assert np.allclose(seen, right, atol=1e-12)
