"""Causal attention gives NaN when its scale is zero or negative."""

import torch
import torch.nn.functional as F

q = torch.ones(1, 1, 2, 1)
v = torch.tensor([2.0, 4.0]).reshape(1, 1, 2, 1)
seen = F.scaled_dot_product_attention(q, q, v, is_causal=True, scale=-0.5).flatten()
print("right", [2.0, 3.0], "seen", seen.tolist())
assert not seen.isnan().any()
