"""On the CPU, the gradients of embedding and logcumsumexp are accumulated in the half type itself."""

import torch

weight = torch.zeros(1, 1, dtype=torch.bfloat16, requires_grad=True)
torch.nn.functional.embedding(torch.zeros(4096, dtype=torch.long), weight).sum().backward()
print("right", 4096, "seen", weight.grad.item())
assert weight.grad.item() == 4096
