"""Inductor's vectorized float32 erf on the CPU has only an absolute accuracy, and so loses its digits near 0."""

import torch

x = torch.full((32,), 1e-7)
right, seen = torch.erf(x)[0].item(), torch.compile(torch.erf)(x)[0].item()
print("right", right, "seen", seen)
assert abs(seen / right - 1) < 1e-3
