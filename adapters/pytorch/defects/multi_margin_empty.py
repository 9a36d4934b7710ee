"""The summed multi_margin_loss of an empty batch is uninitialized memory."""

import torch
import torch.nn.functional as F

torch.use_deterministic_algorithms(True)  # fills new tensors with NaN
seen = F.multi_margin_loss(torch.zeros(0, 3), torch.zeros(0, dtype=torch.long), reduction="sum").item()
print("right", 0.0, "seen", seen)
assert seen == 0
