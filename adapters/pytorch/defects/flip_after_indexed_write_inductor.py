"""After an indexed write to an input, Inductor carries out x.copy_(x.flip(...)) in place, and reads what it has just
written.
"""

import torch


def f(x, rows, updates):
    x.index_put_((rows,), updates, accumulate=True)
    return x.copy_(x.flip(1))


arguments = torch.tensor([1]), torch.ones(1, 2, 8)
right, seen = (each(torch.arange(32.0).reshape(2, 2, 8), *arguments) for each in (f, torch.compile(f, fullgraph=True)))
print("right", right, "seen", seen)
assert torch.equal(seen, right)
