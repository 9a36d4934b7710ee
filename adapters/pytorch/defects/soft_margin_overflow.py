"""soft_margin_loss overflows at an input of -100, where the loss is 100."""

import torch
import torch.nn.functional as F

x = torch.tensor([-100.0], requires_grad=True)
loss = F.soft_margin_loss(x, torch.ones(1))
loss.backward()
print("right", (100.0, -1.0), "seen", (loss.item(), x.grad.item()))
assert loss.isfinite()
