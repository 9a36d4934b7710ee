"""Under Inductor, the backward of average pooling divides a window that overhangs the input
by the full window's size."""

import numpy as np
import torch
import torch.nn.functional as F


def gradient(pool):
    x = torch.ones(1, 1, 4, 4, requires_grad=True)
    pool(x).sum().backward()
    return x.grad[0, 0, -1, -1].item()


def pool(x):
    return F.avg_pool2d(x, 3, 2, ceil_mode=True)


right, seen = gradient(pool), gradient(torch.compile(pool))
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
