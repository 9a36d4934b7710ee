"""Operators that read or write by index."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from dlconform.adapter import Table, require

REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _along(x: Any, axis: int, index: Any) -> Any:
    return x[(slice(None),) * (axis % x.dim()) + (index,)]


def gather(x: Any, indices: Any, *, axis: int, negative_indices: int) -> Any:
    if indices.dim() == 1 and not negative_indices:
        return torch.index_select(x, axis, indices)
    return _along(x, axis, indices)


def scatter_elements(
    x: Any, indices: Any, updates: Any, *, axis: int, reduction: str, include_self: int, unique_indices: int
) -> Any:
    if reduction == "none":
        return torch.scatter(x, axis, indices, updates)
    if reduction == "add" and include_self:
        return torch.scatter_add(x, axis, indices, updates)
    return torch.scatter_reduce(x, axis, indices, updates, REDUCTIONS[reduction], include_self=bool(include_self))


def scatter_nd(
    x: Any, indices: Any, updates: Any, *, reduction: str, negative_indices: int, unique_indices: int
) -> Any:
    if reduction in ("none", "add"):
        return torch.index_put(x, indices.unbind(-1), updates, accumulate=reduction == "add")
    require(indices.shape[1:] == (1,), "PyTorch reduces by the indices of one axis only")
    return torch.index_reduce(x, 0, indices[:, 0], updates, REDUCTIONS[reduction])


def segment_reduce(x: Any, ids: Any, *, num_segments: int, reduction: str, sorted_indices: int) -> Any:
    if sorted_indices:
        offsets = torch.searchsorted(ids, torch.arange(num_segments + 1, device=ids.device))
        return torch.segment_reduce(x, {"add": "sum", "mul": "prod"}.get(reduction, reduction), offsets=offsets)
    start = x.new_full((num_segments, *x.shape[1:]), float(reduction == "mul"))
    if reduction == "add":
        return start.index_add(0, ids, x)
    return start.index_reduce(0, ids, x, REDUCTIONS[reduction], include_self=False)


def embedding(indices: Any, weight: Any, *, padding_idx: Any, scale_grad_by_freq: int) -> Any:
    return F.embedding(indices, weight, padding_idx, scale_grad_by_freq=bool(scale_grad_by_freq))


def embedding_bag(
    indices: Any,
    weight: Any,
    per_sample_weights: Any,
    *,
    offsets: Any,
    mode: str,
    padding_idx: Any,
    include_last_offset: int,
    scale_grad_by_freq: int,
) -> Any:
    return F.embedding_bag(
        indices,
        weight,
        torch.tensor(offsets, device=indices.device) if offsets else None,
        scale_grad_by_freq=bool(scale_grad_by_freq),
        mode=mode,
        per_sample_weights=per_sample_weights,
        include_last_offset=bool(include_last_offset),
        padding_idx=padding_idx,
    )


def compress(x: Any, condition: Any, *, axis: Any) -> Any:
    return torch.masked_select(x, condition.view(x.shape)) if axis is None else _along(x, axis, condition)


OPS: Table = {
    "Gather": gather,
    "GatherElements": lambda x, indices, *, axis: torch.gather(x, axis, indices),
    "GatherND": lambda x, indices, *, negative_indices: x[indices.unbind(-1)],
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
    "SegmentReduce": segment_reduce,
    "Embedding": embedding,
    "EmbeddingBag": embedding_bag,
    "Compress": compress,
}
