"""On the CPU, a vector norm adds its terms in a few running sums in float32, and so loses digits that `sum` keeps."""

import torch

torch.manual_seed(0)
x = torch.randn(2**20)
errors = []
for order in (2, 3):
    right = torch.linalg.vector_norm(x.double(), order).item()
    seen, by_sum = torch.linalg.vector_norm(x, order).item(), x.abs().pow(order).sum().pow(1 / order).item()
    print("order", order, "right", right, "seen", seen, "by sum", by_sum)
    errors.append(abs(seen / right - 1))
assert max(errors) < 2e-6
