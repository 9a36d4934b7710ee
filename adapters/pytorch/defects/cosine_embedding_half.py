"""cosine_embedding_loss takes each step in the half type, so in float16 the product of the squared norms overflows
and the cosine is 0.
"""

import torch
import torch.nn.functional as F

x = torch.full((1, 128), 2.0, dtype=torch.float16)
seen = F.cosine_embedding_loss(x, x, torch.ones(1)).item()
print("right", 0, "seen", seen)
assert abs(seen) < 0.01
