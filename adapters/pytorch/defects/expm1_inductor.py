"""Inductor's vectorized CPU code computes expm1 as exp(x) - 1, so it and the ELUs lose their digits near 0."""

import torch

x = torch.full((32,), -1e-8)
right, seen = torch.expm1(x)[0].item(), torch.compile(torch.expm1)(x)[0].item()
print("right", right, "seen", seen)
assert abs(seen / right - 1) < 1e-3
