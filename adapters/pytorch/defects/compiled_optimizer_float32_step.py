"""A compiled optimizer raises its betas to a float32 step count, so float64 weights get steps that are only as
accurate as float32.
"""

import torch


def stepped(compile):
    weight = torch.zeros(1, dtype=torch.float64, requires_grad=True)
    weight.grad = torch.ones_like(weight)
    compile(torch.optim.Adam([weight], lr=1.0, eps=0.0).step)()
    return weight.item()


right, seen = stepped(lambda step: step), stepped(torch.compile(backend="aot_eager"))
print("right", right, "seen", seen)
assert abs(seen - right) < 1e-12
