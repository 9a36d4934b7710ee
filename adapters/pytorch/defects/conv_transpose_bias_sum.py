"""With oneDNN, a transposed convolution adds up the gradient of its bias one by one, and so loses digits."""

import torch

x, w, b = torch.ones(2, 1, 1, 4096, 3), torch.ones(1, 2, 2, 3, 3), torch.ones(2, requires_grad=True)
y = torch.nn.functional.conv_transpose3d(x, w, b, stride=2)
cotangent = torch.full_like(y, 0.1)
y.backward(cotangent)
right, seen = cotangent[:, 0].double().sum().item(), b.grad[0].item()
print("right", right, "sum", cotangent[:, 0].sum().item(), "seen", seen)
assert abs(seen / right - 1) < 1e-5
