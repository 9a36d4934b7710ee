"""The backward of group_norm raises when it has a bias and no weight."""

import torch
import torch.nn.functional as F

x, bias = torch.randn(2, 4, 3, requires_grad=True), torch.zeros(4, requires_grad=True)
error = None
try:
    F.group_norm(x, 2, None, bias).sum().backward()
except RuntimeError as raised:
    error = raised
assert error is None, f"should give a bias gradient of 6, and raises: {error}"
