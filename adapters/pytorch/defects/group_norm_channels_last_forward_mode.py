"""In forward mode, group_norm raises for a channels-last input."""

import torch
import torch.nn.functional as F

x = torch.randn(2, 4, 3, 4).to(memory_format=torch.channels_last)
error = None
try:
    torch.func.jvp(lambda x: F.group_norm(x, 2), (x,), (x,))
except RuntimeError as raised:
    error = raised
assert error is None, f"should give a tangent, and raises: {error}"
