"""nll_loss adds up its classes' weights in bfloat16, so the gradient of a long weighted mean is percents off."""

import torch
import torch.nn.functional as F

x = torch.zeros(2048, 1, dtype=torch.bfloat16, requires_grad=True)
F.nll_loss(x, torch.zeros(2048, dtype=torch.int64), torch.tensor([0.918], dtype=torch.bfloat16)).backward()
seen = x.grad[0, 0].item() * 2048
print("right", -1, "seen", seen)
assert abs(seen + 1) < 0.008
