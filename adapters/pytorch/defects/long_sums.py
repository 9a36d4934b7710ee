"""On the CPU, cdist, lp_pool and multi_margin_loss add one term after another in float32, which leaves a long sum
four digits.
"""

import torch

torch.manual_seed(0)
a, b = torch.randn(2, 1, 2**20)
right, seen = torch.cdist(a.double(), b.double()).item(), torch.cdist(a, b).item()
print("right", right, "seen", seen)
assert abs(seen - right) < 2e-5 * right
