"""ldexp passes no gradient to x where an integer exponent is negative."""

import numpy as np
import torch

x = torch.ones(2, requires_grad=True)
torch.ldexp(x, torch.tensor([-1, 2])).sum().backward()
right, seen = [0.5, 4.0], x.grad.tolist()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
