"""On the CPU, Inductor's index_put_ with accumulate=True leaves out some of the updates if they are transposed."""

import torch


def f(x, rows, updates):
    return x.index_put_((rows,), updates, accumulate=True)


arguments = torch.tensor([1]), torch.arange(1.0, 5.0).reshape(1, 2, 2).mT
right, seen = (each(torch.zeros(2, 2, 2), *arguments) for each in (f, torch.compile(f, fullgraph=True)))
print("right", right[1].tolist(), "seen", seen[1].tolist())
assert torch.equal(seen, right)
