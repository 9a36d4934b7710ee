"""In test mode Dropout's backward pass applies a mask that the forward pass did not."""

import numpy as np
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([64])
y = eddl.Dropout(x, 0.5, iw=False)
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
eddl.set_mode(net, 1)
eddl.forward(net, [Tensor.ones([1, 64])])
eddl.set_mode(net, 0)
eddl.forward(net, [Tensor.ones([1, 64])])
eddl.zeroGrads(net)
y.mem_delta()
y.delta.fill_(1)
eddl.backward(net)
right, seen = 1, eddl.getDelta(x).getdata().ravel()
print("right", right, "seen", seen)
assert np.allclose(seen, right, atol=1e-3)
