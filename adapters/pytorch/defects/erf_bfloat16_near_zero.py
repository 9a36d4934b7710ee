"""The vectorized erf of bfloat16 subtracts from 1, and so gives 0 for small numbers."""

import torch

x = torch.full((64,), 1e-9, dtype=torch.bfloat16)
right, seen = torch.erf(x.double())[0].item(), torch.erf(x)[0].item()
print("right", right, "seen", seen)
assert abs(seen - right) < 0.1 * right
