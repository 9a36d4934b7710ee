"""Where scale_factor leaves the size unchanged or doubled after rounding, some interpolation kernels ignore it and
others do not, so that backward disagrees with forward."""

import numpy as np
import torch
import torch.nn.functional as F

x = torch.arange(5.0).reshape(1, 1, 5).requires_grad_()
y = F.interpolate(x, scale_factor=2.17, mode="nearest")
y.sum().backward()
# Each element's gradient is the number of its copies in the output.
right, seen = torch.bincount(y.flatten().long(), minlength=5).tolist(), x.grad.flatten().tolist()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
