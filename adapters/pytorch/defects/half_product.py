"""On the CPU, prod rounds each partial product to the half type."""

import torch

x = torch.full((512,), 1 + 2**-7, dtype=torch.bfloat16)
right, seen = x.float().prod().item(), x.prod().item()
print("right", right, "seen", seen)
assert abs(seen / right - 1) < 0.02
