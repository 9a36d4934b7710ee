"""embedding_bag with mode="max" skips a NaN that is not the bag's first."""

import torch
import torch.nn.functional as F

weight = torch.tensor([[1.0], [torch.nan]])
seen = F.embedding_bag(torch.tensor([[0, 1]]), weight, mode="max")
print("right", weight.max().item(), "seen", seen.item())
assert seen.isnan().all()
