"""Past 25 rows, cdist expands the square into products, which cancel where two points are close."""

import torch

a, b = torch.tensor([[1.0]]), torch.full((26, 1), 1.001)
right, seen = torch.cdist(a, b[:25])[0, 0].item(), torch.cdist(a, b)[0, 0].item()
print("right", right, "seen", seen)
assert abs(seen / right - 1) < 1e-3
