"""On the CPU, multi_margin_loss finds the right class's gradient by one float32 subtraction for each other class.

The terms are equal, so their roundings do not cancel.
"""

import torch
import torch.nn.functional as F

x = torch.zeros(3, 4096, requires_grad=True)
(gradient,) = torch.autograd.grad(F.multi_margin_loss(x, torch.tensor([0, 0, 0])), x)
right, seen = -4095 / 4096 / 3, gradient[0, 0].item()
print("right", right, "seen", seen, "by sum", -gradient[0, 1:].sum().item())
assert abs(seen / right - 1) < 1e-5
