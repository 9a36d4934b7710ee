"""Inductor fuses attention whose scale is a tensor, and then fails to compile it."""

import torch


def attend(q, k, v, scale, bias):
    return torch.matmul(torch.softmax(torch.matmul(q, k.transpose(2, 3)) / scale + bias, -1), v)


inputs = (*(torch.ones(1, 1, 2, 2) for _ in range(3)), torch.tensor(1.6), torch.zeros(2, 2))
attend(*inputs)
try:
    torch.compile(attend, fullgraph=True)(*inputs)
    error = ""
except RuntimeError as raised:
    error = str(raised)
assert "for argument 'scale'" not in error, error
