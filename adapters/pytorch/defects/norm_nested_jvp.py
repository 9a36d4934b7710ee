"""Forward mode over forward mode treats the mean and the variance of layer and batch norm as constants."""

import torch
import torch.nn.functional as F


def first(x):
    return F.layer_norm(x, (3,))[0]


x = torch.tensor([0.3, -1.0, 2.0], dtype=torch.float64)
right, seen = (jacobian(jacobian(first))(x).diagonal() for jacobian in (torch.func.jacrev, torch.func.jacfwd))
print("right", right, "seen", seen)
assert torch.allclose(seen, right)
