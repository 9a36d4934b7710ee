"""polygamma(1, x) in float64 is right to only nine digits."""

import math

import torch

value, right = torch.polygamma(1, torch.ones(1, dtype=torch.float64)).item(), math.pi**2 / 6
assert abs(value - right) < 1e-13, f"should be {right}, and is {value}"
