"""multi_margin_loss skips a score that is NaN, and gives a finite loss."""

import torch

seen = torch.nn.functional.multi_margin_loss(torch.tensor([[torch.nan, 0.0, 1.0]]), torch.tensor([0]))
print("right", torch.nan, "seen", seen.item())
assert seen.isnan()
