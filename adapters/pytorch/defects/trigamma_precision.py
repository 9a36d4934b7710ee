"""In float64 the gradient of digamma has only nine correct digits."""

import math

import numpy as np
import torch

x = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
torch.digamma(x).backward()
right, seen = math.pi**2 / 6, x.grad.item()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-12, atol=0)
