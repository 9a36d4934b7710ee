"""For one channels-last image of width 1, instance_norm gives wrong gradients."""

import numpy as np
import torch
import torch.nn.functional as F

torch.manual_seed(0)
values, cotangent = torch.randn(2, 1, 4, 7, 1)


def gradient(memory_format):
    x = values.clone(memory_format=memory_format).requires_grad_()
    F.instance_norm(x).backward(cotangent.clone(memory_format=memory_format))
    return x.grad[0, 0, :3, 0].tolist()


right, seen = gradient(torch.contiguous_format), gradient(torch.channels_last)
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
