"""The second derivative of sinc is NaN at 0, where the function is smooth."""

import torch

right, seen = -(torch.pi**2) / 3, torch.func.grad(torch.func.grad(torch.sinc))(torch.tensor(0.0)).item()
print("right", right, "seen", seen)
assert abs(seen - right) < 1e-4
