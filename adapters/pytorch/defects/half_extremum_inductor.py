"""In a half type, Inductor compares an unrounded value with the rounded amin or amax in the backward pass, finds no
winner, and gives NaN.
"""

import torch


def f(a, b):
    return torch.amin(-(a / b))


a = torch.tensor([-0.2598], dtype=torch.bfloat16)
b = torch.tensor([-0.8906, 0.6016], dtype=torch.bfloat16, requires_grad=True)
right, seen = (torch.autograd.grad(each(a, b), b)[0] for each in (f, torch.compile(f)))
print("right", right, "seen", seen)
assert not seen.isnan().any()
