"""Inductor drops a clone of an input that lies between a write to a part of it and a write to all of it, and returns
the later values.
"""

import torch


def f(x):
    x.split(2)[0].neg_()
    kept = x.clone()
    x.neg_()
    return kept


right, seen = (each(torch.arange(1.0, 5.0)) for each in (f, torch.compile(f, fullgraph=True)))
print("right", right, "seen", seen)
assert torch.equal(seen, right)
