"""On the lazy device, cross_entropy with label smoothing mixes float64 into float32, and raises."""

import torch
import torch._lazy.ts_backend
import torch.nn.functional as F

torch._lazy.ts_backend.init()
x = torch.ones(2, 3).to("lazy").requires_grad_()
labels = torch.tensor([0, 2]).to("lazy")
F.cross_entropy(x, labels, label_smoothing=0.25).backward()
error = None
try:
    x.grad.cpu()
except RuntimeError as raised:
    error = raised
assert error is None, f"should give a gradient, and raises: {error}"
