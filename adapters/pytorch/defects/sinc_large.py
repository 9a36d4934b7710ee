"""sinc is NaN, and not 0, once pi * x overflows."""

import torch

seen = torch.sinc(torch.tensor(2e38)).item()
print("right", 0.0, "seen", seen)
assert abs(seen) < 1e-30
