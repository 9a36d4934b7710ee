"""On the lazy device, a second derivative through abs fails an internal assertion."""

import torch
import torch._lazy.ts_backend
import torch.nn.functional as F

torch._lazy.ts_backend.init()
x = torch.tensor([0.5, -2.0]).to("lazy").requires_grad_()
(first,) = torch.autograd.grad(F.softsign(x).sum(), x, create_graph=True)
error = None
try:
    torch.autograd.grad(first.sum(), x)[0].cpu()
except RuntimeError as raised:
    error = raised
assert error is None, f"should give a gradient, and raises: {error}"
