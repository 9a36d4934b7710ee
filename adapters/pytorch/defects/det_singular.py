"""det has a gradient of 0 wherever the determinant is exactly 0."""

import numpy as np
import torch

a = torch.tensor([[1.0, 2.0], [2.0, 4.0]], requires_grad=True)
torch.linalg.det(a).backward()
right, seen = [[4, -2], [-2, 1]], a.grad.tolist()
print("right", right, "seen", seen)
assert np.allclose(seen, right)
