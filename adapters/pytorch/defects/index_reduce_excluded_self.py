"""With include_self=False, a maximum that equals the excluded value loses half of its gradient to it."""

import torch

all_wrong = True
for function in (torch.index_reduce, torch.scatter_reduce):
    source = torch.tensor([0.0, -1.0], requires_grad=True)
    function(torch.zeros(1), 0, torch.tensor([0, 0]), source, "amax", include_self=False).sum().backward()
    right, seen = [1.0, 0.0], source.grad.tolist()
    print(function.__name__, "right", right, "seen", seen)
    all_wrong &= seen != right
assert not all_wrong
