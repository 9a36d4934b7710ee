"""Operators on DTensors, and the proof that a tensor is sharded as it should be."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Iterator

import torch
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.experimental import implicit_replication
from torch.nn.attention import SDPBackend, sdpa_kernel

from dlconform.adapter import Call, FellBack, Graph, Run, Table, Target

from .collectives import run_collective
from .executor import FunctionExecutor
from .group import Group
from .tensors import Tensor, Tensors, lay_out, snapshot


@contextlib.contextmanager
def sharding_rules(device: torch.device) -> Iterator[None]:
    """Constants that an operator makes count as replicated. Attention on the CPU is not fused.

    That kernel has no sharding strategy, and DTensor spends minutes on deriving one before it gives up.
    """
    with implicit_replication(), sdpa_kernel(SDPBackend.MATH) if device.type == "cpu" else contextlib.nullcontext():
        yield


def placement_of(axis: int | None) -> Any:
    return Replicate() if axis is None else Shard(axis)


def distribute(tensor: Tensor, group: Group, axis: int | None) -> Tensor:
    """Each rank takes its shard from its own copy. Without an axis, the tensor is replicated."""
    return distribute_tensor(tensor, group.mesh, [placement_of(axis)], src_data_rank=None)


def prove_shard(name: str, tensor: Tensor, group: Group, axis: int | None) -> None:
    """This rank holds its chunk and no more. The last chunks may be shorter, or empty."""
    if not isinstance(tensor, DTensor):
        raise FellBack(f"{name} is no DTensor", "placement")
    shape = list(tensor.shape)
    if axis is not None:
        chunk = -(-shape[axis] // group.size)
        shape[axis] = len(range(shape[axis])[group.rank * chunk :][:chunk])
    found = tensor.placements, tensor.device_mesh.size(), list(tensor.detach().to_local().shape)
    if found != (right := ((placement_of(axis),), group.size, shape)):
        words = "{} over {} ranks, with a local shape of {}"
        raise FellBack(f"{name} is {words.format(*found)}, not {words.format(*right)}", "placement")


def distributed_inputs(inputs: Tensors, call: Call, group: Group) -> Tensors:
    distributed = {name: distribute(tensor, group, call.shards.get(name)) for name, tensor in inputs.items()}
    for name, tensor in distributed.items():
        prove_shard(name, tensor, group, call.shards.get(name))
    return distributed


def gathered(outputs: Tensors) -> Tensors:
    """The whole tensors, through which gradients flow."""
    for name in (name for name, tensor in outputs.items() if not isinstance(tensor, DTensor)):
        raise FellBack(f"{name} is no DTensor", "placement")
    return {name: tensor.full_tensor() for name, tensor in outputs.items()}


class ShardedFunction(FunctionExecutor):
    def __init__(self, graph: Graph, target: Target, table: Table, group: Group) -> None:
        super().__init__(graph, target, table)
        self._group = group

    def run(self, call: Call) -> Run:
        with sharding_rules(self.device):
            return super().run(call)

    def collective(self, kind: str, call: Call) -> list[Run]:
        ((name, tensor),) = self._inputs(replace(call, layouts={}), self.device).items()
        local, layout = tensor.to_local(), call.layouts.get(name)
        result = run_collective(kind, lay_out(local, layout) if layout else local, self._group)
        return [Run(snapshot({self.graph.outputs[0]: result}))]

    def _inputs(self, call: Call, device: torch.device) -> Tensors:
        return distributed_inputs(super()._inputs(call, device), call, self._group)

    def _forward(self, call: Call, inputs: Tensors, leaves: Tensors) -> Tensors:
        return gathered(super()._forward(call, inputs, leaves))
