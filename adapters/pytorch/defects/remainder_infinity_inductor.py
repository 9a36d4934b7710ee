"""Inductor's remainder is NaN for an infinite divisor, where eager mode gives the dividend."""

import torch

x = torch.full((32,), torch.inf)
right, seen = torch.remainder(torch.ones(32), x), torch.compile(lambda x: torch.remainder(torch.ones(32), x))(x)
print("right", right[0].item(), "seen", seen[0].item())
assert torch.equal(seen, right)
