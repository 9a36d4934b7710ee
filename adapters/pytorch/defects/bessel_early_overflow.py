"""i0 and i1 are infinite once exp(x) overflows, although their values still fit in float32."""

import torch

x = torch.tensor(90.0)
right = [function(x.double()).item() for function in (torch.special.i0, torch.special.i1)]
seen = torch.stack([torch.special.i0(x), torch.special.i1(x)])
print("right", right, "seen", seen.tolist())
assert seen.isfinite().any()
