"""Puts a user's tensor back as it was, and carries its hooks over to a copy."""

from __future__ import annotations

import contextlib
from typing import Callable

import torch

from .tensors import Tensor


def keep(tensor: Tensor) -> Callable[[], None]:
    """What restores its values, its gradient and its version, so that a graph which has saved it still works."""
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.layout != torch.strided:
        return lambda: None
    with torch.no_grad():
        local = tensor.to_local() if hasattr(tensor, "to_local") else tensor  # a DTensor's own shard
    data, values = local.data, local.detach().clone()
    gradient = tensor.grad if tensor.is_leaf else None
    version = (
        contextlib.nullcontext() if tensor.is_inference() else torch.autograd._unsafe_preserve_version_counter(tensor)
    )

    def restore() -> None:
        with version, torch.inference_mode(tensor.is_inference()), torch.no_grad():
            if local.dtype != values.dtype or not torch.equal(local, values):
                data.copy_(values)
                local.data = data
            if tensor.is_leaf and tensor.grad is not gradient:
                tensor.grad = gradient

    return restore


def storage_of(tensor: Tensor) -> int:
    """The address of its memory, or 0 if it has none of its own."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return int(tensor.untyped_storage().data_ptr()) if is_plain and tensor.device.type not in ("lazy", "xla") else 0


def with_hooks(copy: Tensor, original: Tensor) -> Tensor:
    if copy.requires_grad:
        for hook in (original._backward_hooks or {}).values():
            copy.register_hook(hook)
        for hook in (original._post_accumulate_grad_hooks or {}).values() if copy.is_leaf else ():
            copy.register_post_accumulate_grad_hook(hook)
    return copy
