"""Reads autograd's graph, to tell where a tensor's gradient ends up."""

from __future__ import annotations

from typing import Any, Iterable

import torch

from dlconform._model.mismatch import Cause

from .tensors import Tensor


def nodes_behind(tensors: Iterable[Tensor]) -> list[Any]:
    seen: dict[Any, None] = {}
    pending = [tensor.grad_fn for tensor in tensors]
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen[node] = None
            pending += [earlier for earlier, _ in node.next_functions]
    return list(seen)


def sources(nodes: Iterable[Any]) -> list[Tensor]:
    """The leaves whose `.grad` these nodes fill."""
    return [node.variable for node in nodes if type(node).__name__ == "AccumulateGrad"]


def lost_leaf(tensor: Tensor, parameters_count: bool = False) -> Cause | None:
    """Why a marked tensor gets no `.grad`. None for another model's output, whose `.grad` nobody expects."""
    if tensor.is_leaf or tensor.retains_grad:
        return None
    origins = sources(nodes_behind([tensor]))
    if len(origins) != 1 or (isinstance(origins[0], torch.nn.Parameter) and not parameters_count):
        return None
    origin = origins[0]
    if origin.device != tensor.device:
        how = f"moved from {origin.device} to {tensor.device}"
    elif origin.dtype != tensor.dtype:
        how = f"moved from {origin.dtype} to {tensor.dtype}"
    else:
        how = f"replaced by the result of an operation ({tensor.grad_fn.name()})"
    return Cause(
        "not-a-leaf",
        f"it was {how} after being marked with requires_grad, so it is no longer a leaf, and backward() gives its "
        "gradient to the original",
        "Mark it last, as in x.to(device).requires_grad_() or nn.Parameter(x.to(device)), or call x.retain_grad()",
    )
