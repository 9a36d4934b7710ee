"""The backward pass of nll_loss raises on a 4-D input that is not contiguous."""

import torch
import torch.nn.functional as F

x = torch.zeros(1, 3, 2, 2).to(memory_format=torch.channels_last).requires_grad_()
error = None
try:
    F.nll_loss(x, torch.zeros(1, 2, 2, dtype=torch.long)).backward()
except RuntimeError as raised:
    error = raised
assert error is None, f"should give a gradient that sums to -1, and raises: {error}"
