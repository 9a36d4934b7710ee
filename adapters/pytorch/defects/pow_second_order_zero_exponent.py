"""At an exponent of exactly 0, the mixed second derivative of x ** y is lost, and the one for x is NaN at 0."""

import torch
from torch.func import grad

x, y = torch.tensor(2.0), torch.tensor(0.0)
right, seen = [0.5, 0.0], [grad(grad(torch.pow, 0), 1)(x, y).item(), grad(grad(torch.pow))(0 * x, y).item()]
print("right", right, "seen", seen)
assert seen == right
