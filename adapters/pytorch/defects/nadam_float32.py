"""NAdam keeps the product of its momenta in float32, also for a float64 parameter."""

import torch

param = torch.zeros(1, dtype=torch.float64)
param.grad = torch.ones_like(param)
torch.optim.NAdam([param], lr=1, eps=0).step()
first, second = (0.9 * (1 - 0.96 ** (step * 4e-3) / 2) for step in (1, 2))
right = -1 - second * (1 - 0.9) / (1 - first * second)
assert abs(param.item() - right) < 1e-13, f"should be {right}, and is {param.item()}"
