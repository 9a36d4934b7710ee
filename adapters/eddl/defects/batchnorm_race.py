"""With several threads, BatchNormalization loses terms of the mean and the variance of a channel of more than 256
pixels.
"""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([1, 1, 2**20])
y = eddl.BatchNormalization(x, False)
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(2))
eddl.set_mode(net, 1)
eddl.forward(net, [Tensor.fromarray(np.random.default_rng(0).standard_normal((1, 1, 1, 2**20), np.float32))])
seen = eddl.getOutput(y).getdata().std()
print("right", 1, "seen", seen)
assert abs(seen - 1) < 0.01
