"""On the lazy device, pixel_shuffle returns uninitialized memory."""

import numpy as np
import torch
import torch._lazy.ts_backend
import torch.nn.functional as F

torch._lazy.ts_backend.init()
x = torch.arange(1.0, 9.0).reshape(1, 4, 1, 2)
seen = F.pixel_shuffle(x.to("lazy"), 2).cpu().flatten().tolist()
right = F.pixel_shuffle(x, 2).flatten().tolist()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
