"""A fused optimizer on the CPU pairs a parameter's elements with its gradient's by their place in memory."""

import torch

grad = torch.tensor([[0.0, 1.0], [0.0, 0.0]])
param = torch.zeros(2, 2).T
param.grad = grad
torch.optim.SGD([param], lr=1, fused=True).step()
assert torch.equal(param, -grad), f"should be {-grad}, and is {param}"
