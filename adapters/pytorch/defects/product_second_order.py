"""The second derivatives of cumprod and prod divide by a factor twice, and so lose their digits where that is small."""

import torch

errors = []
for function in (torch.cumprod, torch.prod):
    x = torch.stack([torch.linspace(1e-6, 1e-5, 10), torch.full([10], 0.7), torch.full([10], 1.3)]).requires_grad_()
    (slope,) = torch.autograd.grad(function(x, 0).sum(), x, create_graph=True)
    errors.append(torch.autograd.grad(slope[0].sum(), x)[0][0].abs().max().item())
print("right: zeros, since the products are linear in each factor; seen up to:", errors)
assert min(errors) < 1e-3
