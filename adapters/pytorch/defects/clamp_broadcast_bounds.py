"""The backward of clamp raises when its tensor bounds broadcast against each other."""

import torch

x, low, high = (
    torch.full(shape, value, requires_grad=True) for shape, value in (((1,), 0.5), ((3, 1), 0.0), ((4,), 1.0))
)
error = None
try:
    torch.clamp(x, low, high).sum().backward()
except RuntimeError as raised:
    error = raised
assert error is None, f"should give a gradient of 12, and raises: {error}"
