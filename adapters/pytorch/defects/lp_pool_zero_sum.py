"""lp_pool2d has a gradient of zero wherever a window's sum is zero, also for p = 1, which is a plain sum."""

import torch
import torch.nn.functional as F

x = torch.tensor([[[[1.0, -1.0]]]], requires_grad=True)
F.lp_pool2d(x, 1, (1, 2)).backward()
assert (x.grad == 1).all(), f"should be 1 throughout, and is {x.grad}"
