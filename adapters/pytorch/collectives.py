"""The collectives of torch.distributed, each on one rank's tensor as it lies in memory."""

from __future__ import annotations

import torch
import torch.distributed as dist

from .group import Group
from .tensors import Tensor

_REDUCTIONS = {"all-reduce": "SUM", "all-reduce-max": "MAX"}


def run_collective(kind: str, tensor: Tensor, group: Group) -> Tensor:
    processes, (rows, *rest) = group.processes, tensor.shape
    if kind in _REDUCTIONS:
        dist.all_reduce(tensor, getattr(dist.ReduceOp, _REDUCTIONS[kind]), processes)
        return tensor
    if kind == "broadcast":
        dist.broadcast(tensor, group.size - 1, processes)
        return tensor
    if kind == "ring":
        result = tensor.new_full(tensor.shape, torch.nan)
        sending = dist.P2POp(dist.isend, tensor, (group.rank + 1) % group.size, processes)
        receiving = dist.P2POp(dist.irecv, result, (group.rank - 1) % group.size, processes)
        for request in dist.batch_isend_irecv([sending, receiving]):
            request.wait()
        return result
    function, length = {
        "all-gather": (dist.all_gather_into_tensor, rows * group.size),
        "reduce-scatter": (dist.reduce_scatter_tensor, rows // group.size),
        "all-to-all": (dist.all_to_all_single, rows),
    }[kind]
    result = tensor.new_full((length, *rest), torch.nan)
    function(result, tensor, group=processes)
    return result
