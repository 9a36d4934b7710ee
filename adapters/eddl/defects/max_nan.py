"""ReLu and max pooling skip a NaN."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([1])
y = eddl.ReLu(x)
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
eddl.forward(net, [Tensor.full([1, 1], np.nan)])
seen = eddl.getOutput(y).getdata().ravel()
print("right", np.nan, "seen", seen)
assert np.isnan(seen).all()
