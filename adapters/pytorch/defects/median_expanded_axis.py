"""On the CPU, the median along an axis that expand has made is whatever its new memory held."""

import torch

seen = torch.median(torch.tensor([[-1.5]]).expand(3, 67), 0).values
print("right", -1.5, "seen", seen[0].item())
assert (seen == -1.5).all()
