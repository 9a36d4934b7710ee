"""When set_parameters refuses a weight, it has already written those before it."""

import contextlib

from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([1])
y = eddl.Dense(x, 1)
net = eddl.Model([x], [y])
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
y.params[0].fill_(2)
with contextlib.suppress(RuntimeError):
    eddl.set_parameters(net, [[], [Tensor.full([1, 1], 7), Tensor.ones([5])]])
seen = eddl.getParam(y, 0).getdata().item()
print("right", 2.0, "seen", seen)
assert seen == 2
