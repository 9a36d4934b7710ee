"""On AVX2, Inductor rounds a large int64 twice on its way to float32, and so can miss the nearest value."""

import torch

x = torch.full((16,), 2**62 + 3 * 2**38 - 1)
right, seen = x.float()[0].item(), torch.compile(lambda x: x.float())(x)[0].item()
print("right", right, "seen", seen, "through float64", x.double().float()[0].item())
assert seen == right
