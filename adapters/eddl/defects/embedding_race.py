"""With several threads, Embedding's gradient loses contributions of repeated indices."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([100_000])
y = eddl.Embedding(x, 1, 100_000, 1)
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(2))  # OMP_NUM_THREADS must not be 1
sums = []
for _ in range(200):
    eddl.forward(net, [Tensor.zeros([1, 100_000])])
    eddl.zeroGrads(net)
    y.mem_delta()
    y.delta.fill_(1)
    eddl.backward(net)
    sums.append(eddl.getGradient(y, 0).getdata().item())
print("right", 100_000, "seen", np.min(sums))
assert np.min(sums) == 100_000
