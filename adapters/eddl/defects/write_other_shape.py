"""set_parameters takes a weight of another shape, if it has as many elements."""

from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([2])
net = eddl.Model([x], [eddl.Dense(x, 3, False)])  # its weight is 2 x 3
eddl.build(net, eddl.sgd(), cs=eddl.CS_CPU(1))
refused = False
try:
    eddl.set_parameters(net, [[], [Tensor.ones([3, 2])]])
except RuntimeError:
    refused = True
assert refused, "the write should raise an error"
