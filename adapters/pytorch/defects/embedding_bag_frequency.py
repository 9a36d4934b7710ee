"""embedding_bag with scale_grad_by_freq divides a row's gradient by the frequency of another row."""

import torch
import torch.nn.functional as F

weight = torch.zeros(2, 1, requires_grad=True)
F.embedding_bag(torch.tensor([[0, 0, 0, 0, 1]]), weight, mode="sum", scale_grad_by_freq=True).sum().backward()
right, seen = [1.0, 1.0], weight.grad.ravel().tolist()
print("right", right, "seen", seen)
assert seen == right
