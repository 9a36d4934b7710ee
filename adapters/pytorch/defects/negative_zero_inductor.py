"""Inductor's vectorized atanh and expm1 give +0 for -0."""

import torch

x = torch.full((32,), -0.0)
right, seen = torch.atanh(x), torch.compile(lambda x: torch.atanh(x))(x)
print("right", right[0].item(), "seen", seen[0].item())
assert seen.signbit().all()
