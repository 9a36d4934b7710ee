"""Inductor computes atan2 again for the backward pass of amin, rounds it otherwise, and finds no minimum."""

import torch


def least_angle(y, x):
    return torch.amin(torch.atan2(y, x), 1)


y = torch.sin(torch.arange(1.0, 193)).reshape(64, 3).requires_grad_()
x = torch.cos(torch.arange(192.0) * 3).reshape(64, 3)
right, seen = (torch.autograd.grad(f(y, x).sum(), y)[0] for f in (least_angle, torch.compile(least_angle)))
print("rows with a wrong gradient:", int((~torch.isclose(seen, right)).any(1).sum()))
assert torch.allclose(seen, right)
