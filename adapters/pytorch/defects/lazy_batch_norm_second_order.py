"""On the lazy device, the second derivative of batch and instance normalization raises."""

import torch
import torch._lazy.ts_backend
import torch.nn.functional as F

torch._lazy.ts_backend.init()
leaves = [torch.randn(shape).to("lazy").requires_grad_() for shape in ((2, 4, 3, 4), 4, 4)]
y = F.instance_norm(leaves[0], None, None, *leaves[1:])
error = None
try:
    first = torch.autograd.grad(y, leaves, torch.randn(y.shape).to("lazy"), create_graph=True)
    sum(each.sum() for each in first).backward()
    leaves[0].grad.cpu()
except RuntimeError as raised:
    error = raised
assert error is None, f"should give a gradient, and raises: {error}"
