"""The second derivative of special.i1 loses its digits near 0, where its formula cancels."""

import torch

x = torch.linspace(1e-4, 1e-3, 10, requires_grad=True)
(slope,) = torch.autograd.grad(torch.special.i1(x).sum(), x, create_graph=True)
right, seen = 3 * x.detach() / 8, torch.autograd.grad(slope.sum(), x)[0]
print("right", right.tolist(), "seen", seen.tolist())
assert (seen / right - 1).abs().max() < 1e-2
