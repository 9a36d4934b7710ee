"""The derivatives of sinc lose all their digits near 0, where their formula cancels."""

import math

import numpy as np
import torch

x = torch.tensor(1e-5, requires_grad=True)
torch.sinc(x).backward()
right, seen = -(math.pi**2) / 3 * 1e-5, x.grad.item()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-1, atol=0)
