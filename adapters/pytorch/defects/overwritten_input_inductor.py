"""Under Inductor, backward does not notice that a product's input was overwritten, and uses the new values."""

import torch

x, weight = torch.ones(2, 2), torch.ones(2, 2, requires_grad=True)
out = torch.compile(lambda x, weight: torch.matmul(x, weight))(x, weight)
x.fill_(5.0)
try:
    out.sum().backward()
    seen = float(weight.grad[0, 0])
except RuntimeError:  # as in eager mode
    seen = None
assert seen in (None, 2.0), seen
