"""segment_reduce shares a gradient among tied maxima only if it is positive."""

import torch

x = torch.ones(4, requires_grad=True)
torch.segment_reduce(x, "max", lengths=torch.tensor([4])).backward(torch.tensor([-1.0]))
right, seen = -1.0, x.grad.sum().item()
print("sum of the gradient: right", right, "seen", seen)
assert seen == right
