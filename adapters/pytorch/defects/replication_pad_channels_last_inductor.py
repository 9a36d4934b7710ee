"""Under Inductor, the backward pass of replicate padding fails a check of strides if the input is channels-last."""

import torch
import torch.nn.functional as F

x = torch.ones(2, 2, 4, 5).contiguous(memory_format=torch.channels_last).requires_grad_()
padded = torch.compile(lambda x: F.pad(x, (2, 3, 1, 0), "replicate"))(x)
try:
    padded.backward(torch.ones(padded.shape))
except AssertionError as error:
    print(error)
assert x.grad is not None
