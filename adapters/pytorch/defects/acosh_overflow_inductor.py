"""Inductor's vectorized acosh is infinite once the square of its argument overflows."""

import torch

x = torch.full((32,), 1e20)
right, seen = torch.acosh(x.double())[0].item(), torch.compile(torch.acosh)(x)[0].item()
print("right", right, "seen", seen)
assert abs(seen / right - 1) < 1e-3
