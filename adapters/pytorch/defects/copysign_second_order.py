"""The second derivative of copysign is not 0 near 0, since its slope is computed as the result divided by x."""

import torch

x = torch.linspace(1e-5, 1e-4, 100, requires_grad=True)
(slope,) = torch.autograd.grad(torch.copysign(x, -torch.ones(100)), x, torch.full((100,), 0.7), create_graph=True)
(seen,) = torch.autograd.grad(slope, x, torch.full((100,), 0.9))
print("right 0, seen up to", seen.abs().max().item())
assert not seen.any()
