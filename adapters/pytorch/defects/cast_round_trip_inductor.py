"""Inductor drops a cast to a half type and back, and with it the rounding, unless emulate_precision_casts is set."""

import torch


def f(x):
    return x.half().float()


x = torch.tensor([-1.2, -0.84])
right, seen = f(x), torch.compile(f)(x)
print("right", right.tolist(), "seen", seen.tolist())
assert torch.equal(seen, right)
