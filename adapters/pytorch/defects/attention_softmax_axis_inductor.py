"""Inductor takes matmul, softmax, matmul for attention, whichever axis the softmax is over."""

import torch


def mix(q, k, v):
    scores = torch.matmul(q, k.transpose(2, 3)) / 1.5
    return torch.matmul(torch.softmax(scores, 2), v)


q, k, v = torch.randn(3, 2, 2, 3, 4, generator=torch.Generator().manual_seed(0)).unbind()
right, seen = mix(q, k, v), torch.compile(mix, fullgraph=True)(q, k, v)
print("right", right[0, 0, 0].tolist(), "seen", seen[0, 0, 0].tolist())
assert torch.allclose(seen, right, atol=1e-4)
