"""Forward mode over forward mode treats the LU factors of det, slogdet and solve as constants."""

import torch


def log_det(t):
    return torch.linalg.slogdet(t * torch.eye(2)).logabsdet


right, seen = -2.0, torch.func.jacfwd(torch.func.jacfwd(log_det))(torch.tensor(1.0)).item()
print("right", right, "seen", seen)
assert abs(seen - right) < 1e-4
