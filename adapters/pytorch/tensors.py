"""Arrays to tensors in a given memory layout, and back."""

from __future__ import annotations

from typing import Any, Callable, Dict

import numpy as np
import torch

from dlconform.adapter import EMULATED, Array, marked

Tensor = Any
Tensors = Dict[str, Tensor]


def to_tensor(array: Array, dtype: str, device: torch.device) -> Tensor:
    """A contiguous copy. Floats become `dtype`; integers and booleans keep their type."""
    tensor = torch.from_numpy(np.array(array, order="C"))
    if tensor.is_floating_point():
        tensor = tensor.to(getattr(torch, dtype))
    return tensor.to(device)


def to_array(tensor: Tensor) -> Array:
    """A live view where PyTorch gives one: on the CPU, in a dtype that NumPy has.

    A DTensor is gathered, which all of its ranks must do together.
    """
    tensor = tensor.detach()
    tensor = tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor
    tensor = (tensor.wait() if hasattr(tensor, "wait") else tensor).cpu()  # what a collective is still filling
    dtype = str(tensor.dtype).rpartition(".")[2]
    return marked((tensor.float() if dtype in EMULATED else tensor).numpy(force=True), dtype)


def snapshot(tensors: Tensors) -> dict[str, Any]:
    """Copies that no later call can change. None stays None."""
    return {name: None if tensor is None else to_array(tensor).copy() for name, tensor in tensors.items()}


def lay_out(tensor: Tensor, layout: str) -> Tensor:
    """The same values with other strides. A tensor with too few axes for the layout stays as it is."""
    fewest_axes, restride = _LAYOUTS[layout]
    return restride(tensor) if tensor.dim() >= fewest_axes else tensor


def _with_gaps(tensor: Tensor) -> Tensor:
    return torch.stack([torch.full_like(tensor, _filler(tensor)), tensor], dim=-1)[..., 1]


def _with_offset(tensor: Tensor) -> Tensor:
    """One element past an aligned address, so that no vector load is aligned."""
    gap = tensor.new_full((1,), _filler(tensor))
    return torch.cat([gap, tensor.flatten(), gap])[1:-1].view(tensor.shape)


def _filler(tensor: Tensor) -> float:
    """A kernel that ignores the strides or the offset reads NaN."""
    return float("nan") if tensor.is_floating_point() else 0


_LAYOUTS: dict[str, tuple[int, Callable[[Tensor], Tensor]]] = {
    "transposed": (2, lambda tensor: tensor.mT.contiguous().mT),
    "channels-last": (3, lambda tensor: tensor.movedim(1, -1).contiguous().movedim(-1, 1)),
    "strided": (1, _with_gaps),
    "offset": (0, _with_offset),
    "broadcast": (1, lambda tensor: tensor[:1].clone().expand(tensor.shape)),
}
