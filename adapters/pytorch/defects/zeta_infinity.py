"""The Hurwitz zeta function is NaN, and not 0, where its second argument is infinite."""

import torch

seen = torch.special.zeta(torch.tensor(2.0), torch.tensor(torch.inf)).item()
print("right", 0.0, "seen", seen)
assert seen == 0
