"""Once a size has changed between calls, Inductor fails to compile a batch norm of a grouped convolution."""

import torch
import torch.nn.functional as F


@torch.compile
def f(x, w):
    return F.batch_norm(F.conv2d(x, w, groups=4), None, None, training=True)


error = None
try:
    for width in (6, 5):
        x = torch.randn(2, 4, 2, width, dtype=torch.float64, requires_grad=True)
        out = f(x, torch.randn(4, 1, 1, 2, dtype=torch.float64))
    out.sum().backward()
except torch._inductor.exc.InductorError as raised:
    error = raised
assert error is None, error
