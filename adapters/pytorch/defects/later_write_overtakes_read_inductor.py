"""After an indexed write to an input, Inductor lets a later in-place update of that input overtake what reads it in
between.
"""

import torch


def f(x, rows, updates, columns):
    x.index_put_((rows,), updates)
    picked = torch.index_select(x, 1, columns)
    result = torch.where(picked > x, 0.0, picked)
    x.neg_()
    return result


updates = torch.arange(16.0).reshape(1, 4, 4)
arguments = torch.tensor([0]), updates, torch.tensor([2])
right, seen = (each(torch.zeros(1, 4, 4), *arguments) for each in (f, torch.compile(f, fullgraph=True)))
print("right", right, "seen", seen)
assert torch.equal(seen, right)
