"""The vectorized cosh and sinh are infinite once exp(x) overflows, although half of that still fits in float32."""

import torch

x = torch.full((64,), 89.2)
right = [function(x.double())[0].item() for function in (torch.cosh, torch.sinh)]
seen = torch.stack([torch.cosh(x)[0], torch.sinh(x)[0]])
print("right", right, "seen", seen.tolist())
assert seen.isfinite().any()
