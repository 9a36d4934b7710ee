"""One rank's share of a model whose parameters are DTensors: under FSDP2, or split as for tensor parallelism."""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import replace
from typing import Any, Iterator

import torch
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from torch.distributed.fsdp import FSDPModule, MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

from dlconform.adapter import Array, Call, Capability, Executor, FellBack, Graph, Optimizer, Setup, Table, Target

from .checkpoints import Checkpoints
from .dtensors import ShardedFunction, distribute, distributed_inputs, gathered, prove_shard, sharding_rules
from .group import Group
from .model import Model
from .rank import Rank
from .routes import FROM_FIRST_RANK, FULL_STATE_DICT, WRITERS
from .tensors import Tensor, Tensors, to_array


def build(graph: Graph, params: dict[str, Array], target: Target, table: Table, group: Group, setup: Setup) -> Executor:
    if Capability.OPERATORS not in target.capabilities:
        return FullySharded(graph, params, target, table, group, setup)
    if graph.params:
        return TensorParallel(graph, params, target, table, group, setup)
    return ShardedFunction(graph, target, table, group)


class ShardedRank(Rank):
    def __init__(
        self, graph: Graph, params: dict[str, Array], target: Target, table: Table, group: Group, setup: Setup
    ) -> None:
        super().__init__(graph, params, target, table, group)
        self._compute_dtype = getattr(torch, setup.arithmetic) if setup.arithmetic else None
        if setup.deferred:
            self.model = Model(graph, table, {name: x.to("meta") for name, x in self.model.graph_leaves().items()})
        self._axes = self._shard()
        """By weight that must be a DTensor: the axis that is split, or None if it is replicated."""
        if setup.deferred:
            self.model.to_empty(device=self.device)
            self.write(params, FULL_STATE_DICT.name)
        self._shards = self.model.graph_leaves()
        """As an optimizer or a moving average holds them. Between passes, FSDP may give the modules others."""
        self._checkpoints = Checkpoints(self.model, group)
        if setup.optimizer:
            self._optimizer_for(setup.optimizer)

    def write(self, params: dict[str, Array], route: str) -> None:
        values = {name: self._tensor(array) for name, array in params.items()}
        if route in (FULL_STATE_DICT.name, FROM_FIRST_RANK.name):
            state = {key: value for name, value in values.items() for key in self.model.graph_keys[name]}
            broadcast = route == FROM_FIRST_RANK.name
            options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=broadcast, strict=False)
            set_model_state_dict(self.model, {} if broadcast and self.group.rank else state, options=options)
            return
        values = {name: _placed_like(self._shards.get(name), value) for name, value in values.items()}
        if route != "copy_":
            WRITERS[route](self.model, values)
            return
        with torch.no_grad():
            for name, value in values.items():
                self._shards[name].copy_(value)

    def read(self) -> list[dict[str, Array]]:
        state = self.model.state_dict()
        weights = {name: state[keys[0]] for name, keys in self.model.graph_keys.items()}
        self._prove(weights)
        return [{name: to_array(weight) for name, weight in weights.items()}]

    def layer_params(self, node: str) -> list[Array]:
        """Copies, since a parameter that has to be gathered has no view."""
        return [array.copy() for array in super().layer_params(node)]

    def save(self, folder: str) -> None:
        self._checkpoints.save(folder, self._optimizer)

    def start_save(self, folder: str) -> None:
        self._checkpoints.start_save(folder, self._optimizer)

    def load(self, folder: str) -> None:
        kind = self._checkpoints.optimizer_in(folder)
        # The checkpoint has its settings. SGD only makes room for its momentum if it has some.
        self._checkpoints.load(folder, self._optimizer_for(Optimizer(kind, 1.0, 0.5)) if kind else None)

    def close(self) -> None:
        self._checkpoints.finish()
        super().close()

    def _shard(self) -> dict[str, int | None]:
        raise NotImplementedError

    def _optimizer_for(self, optimizer: Optimizer) -> Any:
        if self._optimizer is None:  # FSDP's docs have it made of the sharded parameters
            for module in (each for each in self.model.modules() if isinstance(each, FSDPModule)):
                module.reshard()
        return super()._optimizer_for(optimizer)

    def _held(self, wrt: tuple[str, ...]) -> Tensors:
        super()._held(wrt)
        for name, shard in self._shards.items():
            shard.requires_grad_(name in wrt)
            shard.grad = None
        self._prove(self._shards)
        return self._shards

    def _prove(self, weights: Tensors) -> None:
        for name, axis in self._axes.items():
            prove_shard(name, weights[name], self.group, axis)

    def _forward(self, call: Call, inputs: Tensors, leaves: Tensors) -> Tensors:
        outputs = super()._forward(call, inputs, leaves)
        if self._compute_dtype and (found := outputs[self.graph.outputs[0]].dtype) != self._compute_dtype:
            raise FellBack(f"the output is {found}, not {self._compute_dtype}", "arithmetic")
        return outputs


class FullySharded(ShardedRank):
    def _shard(self) -> dict[str, int | None]:
        """The first half of the layers are units of their own. The root has the rest, and all that share a weight."""
        reduce_dtype = self._compute_dtype and getattr(torch, self.graph.dtype)
        policy = MixedPrecisionPolicy(self._compute_dtype, reduce_dtype)
        layers = [layer for layer in self.model.graph_layers.values() if layer.graph_labels]
        for layer in layers[: len(layers) // 2]:
            if all(len(self.model.graph_keys[name]) == 1 for name in layer.graph_labels):
                fully_shard(layer, mesh=self.group.mesh, mp_policy=policy)
        fully_shard(self.model, mesh=self.group.mesh, mp_policy=policy)
        return dict.fromkeys(self.graph.params, 0)

    @contextlib.contextmanager
    def _syncing(self, sync: bool) -> Iterator[None]:
        self.model.set_requires_gradient_sync(sync)
        # As DDP's find_unused_parameters. Releases before 2.13 have no such switch.
        if hasattr(self.model, "set_reduce_scatter_unused_params"):
            self.model.set_reduce_scatter_unused_params(True)
        yield


class TensorParallel(ShardedRank):
    """Every rank gets the whole batch as a DTensor, and in training holds its own rows."""

    def _shard(self) -> dict[str, int | None]:
        """Matrices are split by rows and by columns in turn. All other weights are replicated."""
        weights, turns = self.model.graph_leaves(), itertools.cycle((0, 1))
        axes = {name: next(turns) if weights[name].dim() == 2 else None for name in sorted(weights)}
        for name, axis in axes.items():
            shard = distribute(weights[name].detach(), self.group, axis)
            weights[name] = torch.nn.Parameter(shard) if name in self.graph.params else shard
        for holder in self.model.graph_holders():
            for name, label in holder.graph_labels.items():
                setattr(holder, label, weights[name])
        return axes

    def _share(self, call: Call) -> Call:
        return replace(call, shards=dict.fromkeys(call.inputs, 0))

    def _inputs(self, call: Call, device: torch.device) -> Tensors:
        return distributed_inputs(super()._inputs(call, device), call, self.group)

    def _forward_and_backward(self, call: Call) -> tuple[Tensors, Tensors]:
        with sharding_rules(self.device):
            return super()._forward_and_backward(call)

    @contextlib.contextmanager
    def _syncing(self, sync: bool) -> Iterator[None]:
        with sharding_rules(self.device):
            yield
        for weight in (each for each in self.model.parameters() if sync and each.grad is not None):
            weight.grad = weight.grad.redistribute(placements=weight.placements)

    def _forward(self, call: Call, inputs: Tensors, leaves: Tensors) -> Tensors:
        with torch.autocast(self.device.type, self._compute_dtype, enabled=self._compute_dtype is not None):
            return gathered(super()._forward(call, inputs, leaves))


def _placed_like(weight: Tensor, value: Tensor) -> Tensor:
    if not isinstance(weight, DTensor):
        return value
    return distribute_tensor(value, weight.device_mesh, weight.placements)
