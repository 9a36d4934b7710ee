"""Conv3D never adds its bias."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([1, 1, 1, 1])
y = eddl.Conv3D(x, 1, [1, 1, 1], [1, 1, 1], "valid")
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
y.params[1].fill_(3)
eddl.forward(net, [Tensor.zeros([1, 1, 1, 1, 1])])
right, seen = 3, eddl.getOutput(y).getdata().ravel()
print("right", right, "seen", seen)
assert np.allclose(seen, right, atol=1e-3)
