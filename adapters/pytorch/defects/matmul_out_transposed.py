"""matmul of a batch and a matrix raises if `out` is transposed."""

import torch

a, b, out = torch.ones(2, 3, 4), torch.ones(4, 5), torch.zeros(2, 5, 3).mT
try:
    torch.matmul(a, b, out=out)
except RuntimeError as error:
    print(error)
assert torch.equal(out, a @ b)
