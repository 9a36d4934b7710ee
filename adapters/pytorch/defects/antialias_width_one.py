"""Antialiased interpolation to a width of 1 mixes the wrong rows."""

import numpy as np
import torch
import torch.nn.functional as F

rows = torch.arange(12.0).reshape(1, 1, 12, 1).expand(1, 1, 12, 5).contiguous()
narrow, wide = (F.interpolate(rows, (3, width), mode="bilinear", antialias=True) for width in (1, 2))
right, seen = wide[0, 0, :, 0].tolist(), narrow[0, 0, :, 0].tolist()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
