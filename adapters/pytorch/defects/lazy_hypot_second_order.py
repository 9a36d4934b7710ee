"""On the lazy device, the second derivative of hypot is wrong."""

import numpy as np
import torch
import torch._lazy.ts_backend

torch._lazy.ts_backend.init()


def second(device):
    a, b = (torch.tensor([value]).to(device).requires_grad_() for value in (3.0, 4.0))
    first = torch.autograd.grad(torch.hypot(a, b), (a, b), torch.ones(1).to(device), create_graph=True)
    return [each.item() for each in torch.autograd.grad(first, (a, b), [torch.ones(1).to(device)] * 2)]


right, seen = second("cpu"), second("lazy")
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
