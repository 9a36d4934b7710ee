"""PyTorch's side of many_cases.py."""

import torch


def wave(x: torch.Tensor, *, frequency: float) -> torch.Tensor:
    return torch.sin(frequency * x)
