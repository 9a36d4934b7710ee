"""hardswish is infinite above a sixth of the largest number, since it multiplies by 6 before it divides."""

import torch

seen = torch.nn.functional.hardswish(torch.tensor(1e38)).item()
print("right", 1e38, "seen", seen)
assert seen < 2e38
