"""On the lazy device, std over all axes with keepdim claims the shape of a scalar, so a cotangent of its real
shape does not fit."""

import torch
import torch._lazy.ts_backend

torch._lazy.ts_backend.init()
y = torch.std(torch.randn(2, 3, 2).to("lazy"), None, correction=0, keepdim=True)
print("right (1, 1, 1) seen", tuple(y.shape))
assert y.shape == (1, 1, 1)
