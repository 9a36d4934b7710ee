"""Fused SGD on the CPU leaves whole vectors of a half-precision parameter as they were."""

import torch

param = torch.zeros(65, dtype=torch.bfloat16)
param.grad = torch.ones_like(param)
torch.optim.SGD([param], lr=1, fused=True).step()
assert (param == -1).all(), f"should be -1 throughout, and is {param}"
