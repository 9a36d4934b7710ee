"""On the CPU, grid_sample computes its coordinates in the half type itself, and so reads the wrong pixel."""

import torch
import torch.nn.functional as F

x = torch.zeros(1, 1, 1, 600, dtype=torch.bfloat16)
x[..., 301] = 1
grid = torch.tensor([[[[0.005, 0.0]]]], dtype=torch.bfloat16)
right = F.grid_sample(x.float(), grid.float(), align_corners=False).item()
seen = F.grid_sample(x, grid, align_corners=False).item()
print("right", right, "seen", seen)
assert abs(seen - right) < 0.1
