"""In float64 the slope of hardsigmoid is 1/6 rounded to float32."""

import numpy as np
import torch
import torch.nn.functional as F

x = torch.zeros((), dtype=torch.float64, requires_grad=True)
F.hardsigmoid(x).backward()
right, seen = 1 / 6, x.grad.item()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-12, atol=0)
