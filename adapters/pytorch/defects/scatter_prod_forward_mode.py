"""scatter_reduce with prod drops the tangent in forward mode, and raises nothing."""

import torch
from torch.autograd import forward_ad

with forward_ad.dual_level():
    factor = forward_ad.make_dual(torch.tensor([5.0]), torch.ones(1))
    product = torch.tensor([3.0]).scatter_reduce(0, torch.tensor([0]), factor, "prod")
    seen = forward_ad.unpack_dual(product).tangent
print("right", [3.0], "seen", seen)
assert seen is not None
