"""Adam adds epsilon under the square root, not to the denominator as documented."""

from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([1])
y = eddl.Dense(x, 1, False)
net = eddl.Model([x], [y])
eddl.build(net, eddl.adam(lr=1.0, epsilon=1e-8), cs=eddl.CS_CPU(1))
y.params[0].fill_(0)
eddl.forward(net, [Tensor.ones([1, 1])])
eddl.zeroGrads(net)
y.mem_delta()
y.delta.fill_(1e-5)
eddl.backward(net)
eddl.update(net)
right, seen = -1e-5 / (1e-5 + 1e-8), eddl.getParam(y, 0).getdata().item()
print("right", right, "seen", seen)
assert abs(seen - right) < 0.1
