"""Inductor fuses a product and the add after it into addmm, and forgets the add's alpha."""

import torch


def affine(a, b, c):
    return torch.add(torch.mm(a, b), c, alpha=-0.5)


a, b, c = torch.eye(3), torch.eye(3), torch.full((3, 3), 2.0)
right, seen = affine(a, b, c), torch.compile(affine, fullgraph=True)(a, b, c)
print("right", right[0].tolist(), "seen", seen[0].tolist())
assert torch.equal(seen, right)
