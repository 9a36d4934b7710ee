"""Under vmap, attention does not see that its mask needs a gradient, and picks a kernel that has none for it."""

import torch
import torch.nn.functional as F

q, mask = torch.ones(3, 1, 1, 2, 4), torch.zeros(3, 1, 1, 2, 2, requires_grad=True)
F.scaled_dot_product_attention(q[0], q[0], q[0], mask[0]).sum().backward()
try:
    seen = torch.vmap(F.scaled_dot_product_attention)(q, q, q, mask)
except RuntimeError as error:
    seen = error
print(seen)
assert isinstance(seen, torch.Tensor)
