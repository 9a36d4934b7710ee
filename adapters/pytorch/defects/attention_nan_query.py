"""The CPU's fused attention gives zeros for a query that holds a NaN."""

import torch

q, k, v = torch.ones(3, 1, 1, 4, 8)
q[0, 0, 1, 0] = torch.nan
seen = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)[0, 0, 1]
print("right", torch.nan, "seen", seen.tolist())
assert seen.isnan().all()
