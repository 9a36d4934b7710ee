"""After an indexed write to an input, Inductor shifts that input in place, and reads what it has just written."""

import torch


def push(x, rows, values):
    x.index_put_((rows,), values)
    x[1:].copy_(x[:-1].clone())


right, seen = (torch.arange(12.0).reshape(6, 2) for _ in range(2))
rows, values = torch.tensor([2]), torch.full((1, 2), -1.0)
push(right, rows, values)
torch.compile(push, fullgraph=True)(seen, rows, values)
print("right", right[:, 0].tolist(), "seen", seen[:, 0].tolist())
assert torch.equal(seen, right)
