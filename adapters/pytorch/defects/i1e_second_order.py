"""The second derivative of special.i1e loses its digits near 0, where its formula cancels."""

import torch

x = torch.linspace(1e-5, 1e-4, 10, requires_grad=True)
(slope,) = torch.autograd.grad(torch.special.i1e(x).sum(), x, create_graph=True)
right = -1 + 15 * x.detach() / 8  # i1e(x) = x/2 - x^2/2 + 5x^3/16 - ...
seen = torch.autograd.grad(slope.sum(), x)[0]
print("right", right.tolist(), "seen", seen.tolist())
assert (seen / right - 1).abs().max() < 1e-4
