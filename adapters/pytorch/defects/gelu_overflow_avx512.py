"""With oneDNN's AVX-512 kernel, gelu is infinite above half the largest float32, and NaN at infinity."""

import torch
import torch.nn.functional as F

x = torch.tensor([2e38, 3e38, float("inf")])
print("right", x, "seen", F.gelu(x))
assert torch.equal(F.gelu(x), x)
