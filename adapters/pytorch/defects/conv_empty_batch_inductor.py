"""Under Inductor, the backward of a convolution fails an assertion on strides when the batch is empty."""

import torch
import torch.nn.functional as F

x, w = torch.ones(0, 2, 4, 5, requires_grad=True), torch.ones(3, 2, 3, 3, requires_grad=True)
y = torch.compile(lambda x, w: F.conv2d(x, w, padding=1))(x, w)
error = None
try:
    y.backward(torch.ones_like(y))
except AssertionError as raised:
    error = raised
assert error is None, f"should give a gradient of zeros, and raises: {error}"
