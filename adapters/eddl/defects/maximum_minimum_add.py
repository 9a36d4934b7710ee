"""Maximum and Minimum add their inputs."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

a, b = eddl.Input([1]), eddl.Input([1])
y = eddl.Concat([eddl.Maximum([a, b]), eddl.Minimum([a, b])])
net = eddl.Model([a, b], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
eddl.forward(net, [Tensor.full([1, 1], 2), Tensor.full([1, 1], 5)])
right, seen = [5, 2], eddl.getOutput(y).getdata().ravel()
print("right", right, "seen", seen)
assert np.allclose(seen, right, atol=1e-3)
