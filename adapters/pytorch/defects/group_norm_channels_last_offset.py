"""For channels-last inputs, group_norm takes a variance that cancels where the mean is far above the spread."""

import numpy as np
import torch
import torch.nn.functional as F

x = 3000 + torch.linspace(-1, 1, 96).reshape(1, 4, 3, 8)
right, seen = (F.group_norm(each, 1).max().item() for each in (x, x.to(memory_format=torch.channels_last)))
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-2, atol=0)
