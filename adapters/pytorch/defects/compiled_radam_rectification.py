"""Compiled with capturable=True, RAdam finds its rectification as a difference of float32 numbers near 2,000, and its
first rectified step is 0.6% off.
"""

import torch
from torch.optim.radam import radam


def sixth_step(capturable):
    weight, ones = torch.zeros(1), torch.ones(1)
    state = [ones.clone()], [ones.clone()], [torch.tensor(5.0)]
    settings = {"beta1": 0.9, "beta2": 0.999, "lr": 1.0, "weight_decay": 0.0, "eps": 0.0}
    radam([weight], [ones], *state, foreach=False, capturable=capturable, **settings)
    return weight


right, seen = sixth_step(False).item(), torch.compile(sixth_step, backend="aot_eager", fullgraph=True)(True).item()
print("right", right, "seen", seen)
assert abs(seen / right - 1) < 1e-4
