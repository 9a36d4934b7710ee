"""With ceil_mode, lp_pool scales up a window that overhangs the input as if it were full."""

import numpy as np
import torch
import torch.nn.functional as F

right, seen = [5.0, 2.0], F.lp_pool1d(torch.tensor([[3.0, 4.0, 2.0]]), 2, 2, ceil_mode=True)[0].tolist()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
