"""Inductor fuses matmul, add, softmax, matmul into attention, and forgets the add's alpha."""

import torch


def attend(q, k, v, bias):
    scores = torch.matmul(q, k.transpose(2, 3)) / 1.5
    return torch.matmul(torch.softmax(torch.add(scores, bias, alpha=-0.5), -1), v)


torch.manual_seed(0)
inputs = (*(torch.randn(2, 2, 3, 4) for _ in range(3)), torch.randn(2, 1, 3, 3))
right, seen = attend(*inputs), torch.compile(attend, fullgraph=True)(*inputs)
print("right", right[0, 0, 0].tolist(), "seen", seen[0, 0, 0].tolist())
assert torch.allclose(seen, right, atol=1e-4)
