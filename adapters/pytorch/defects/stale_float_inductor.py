"""Once a Python float has changed between calls, Inductor keeps an old value in an epsilon that is computed from it."""

import torch
import torch.nn.functional as F


def normalize(x, scalar):
    return F.rms_norm(x + scalar, (2,), eps=scalar + 1.0)


x, compiled = torch.tensor([[0.3, -0.8]]), torch.compile(normalize, fullgraph=True)
for scalar in (0.5, 0.25, -0.75):
    right, seen = normalize(x, scalar), compiled(x, scalar)
print("right", right.tolist(), "seen", seen.tolist())
assert torch.allclose(seen, right)
