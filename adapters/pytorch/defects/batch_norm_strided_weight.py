"""For a 2-D or channels-last input, batch_norm's backward pass reads a strided weight as if it were contiguous."""

import torch
import torch.nn.functional as F

x = torch.ones(2, 3, requires_grad=True)
weight = torch.tensor([1.0, 9.0, 2.0, 9.0, 3.0])[::2]
F.batch_norm(x, torch.zeros(3), torch.ones(3), weight, eps=1e-12).backward(torch.ones(2, 3))
print("right", weight.tolist(), "seen", x.grad[0].tolist())
assert torch.allclose(x.grad[0], weight)
