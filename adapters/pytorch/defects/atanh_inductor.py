"""Inductor's vectorized atanh on the CPU takes log((1 + x) / (1 - x)) / 2, and so loses its digits near 0."""

import torch

x = torch.full((32,), 1e-8)
right, seen = torch.atanh(x)[0].item(), torch.compile(torch.atanh)(x)[0].item()
print("right", right, "seen", seen)
assert abs(seen / right - 1) < 1e-3
