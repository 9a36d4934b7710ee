"""The gradient of log_ndtr loses its digits in the left tail, where it subtracts two large numbers."""

import numpy as np
import torch

x = torch.tensor(-3001.0, requires_grad=True)
torch.special.log_ndtr(x).backward()
right, seen = 3001.0, x.grad.item()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-2, atol=0)
