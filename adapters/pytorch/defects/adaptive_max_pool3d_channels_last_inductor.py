"""Inductor sends the gradient of adaptive_max_pool3d to the wrong places if the input is channels-last."""

import torch
import torch.nn.functional as F


def pooled(x):
    return F.adaptive_max_pool3d(x, (2, 1, 1))


x = torch.arange(16.0).view(1, 2, 4, 2, 1).contiguous(memory_format=torch.channels_last_3d).requires_grad_()
cotangent = torch.arange(1.0, 5.0).view(1, 2, 2, 1, 1)
right, seen = (torch.autograd.grad(each(x), x, cotangent)[0] for each in (pooled, torch.compile(pooled)))
print("right", right.flatten(), "seen", seen.flatten())
assert torch.equal(seen, right)
