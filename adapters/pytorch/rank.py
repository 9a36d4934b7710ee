"""One rank's share of a model. Every rank of the group makes each call together."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, ContextManager

import numpy as np
import torch
import torch.distributed as dist

from dlconform.adapter import Array, Call, Graph, Optimizer, Setup, Table, Target, require

from .group import Group
from .modes import Forward
from .weights import ModelExecutor


class Rank(ModelExecutor):
    """Each rank trains on its own rows of the batch, and the gradients are averaged."""

    def __init__(self, graph: Graph, params: dict[str, Array], target: Target, table: Table, group: Group) -> None:
        require(graph.params, "a process group shares out only a model with parameters")
        super().__init__(graph, params, target, table)
        self.group = group
        self._accumulating = False

    def step(self, call: Call, optimizer: Optimizer) -> None:
        super().step(self._share(call), optimizer)

    def backward(self, call: Call, sync: bool) -> None:
        own = self._share(call)
        if not self._accumulating:
            self._held(call.wrt)
        self._accumulating = True
        used = {name: seed for name, seed in own.cotangents.items() if seed.any() or not seed.size}
        with self.mode.settings(self.device), self._syncing(sync):
            inputs = self._inputs(own, self.device)
            torch.autograd.backward(*self._seeds(self._forward(own, inputs, inputs), used, {}))

    def clip(self, limit: float) -> list[float]:
        # As users log it. A sharded model's norm is a DTensor.
        return [torch.nn.utils.clip_grad_norm_(self.model.parameters(), limit).item()]

    def update(self, optimizer: Optimizer) -> None:
        self._optimizer_for(optimizer).step()
        self._accumulating = False

    def _share(self, call: Call) -> Call:
        def rows(array: Array) -> Array:
            return np.asarray(np.array_split(array, self.group.size)[self.group.rank])

        # DDP's docs get the sum of the gradients, and not their mean, by scaling the loss.
        cotangents = {name: rows(array) * self.group.size for name, array in call.cotangents.items()}
        return replace(call, inputs={name: rows(array) for name, array in call.inputs.items()}, cotangents=cotangents)

    def _syncing(self, sync: bool) -> ContextManager[Any]:
        """Surrounds a micro-batch."""
        return contextlib.nullcontext()

    def _function(self, training: bool) -> Forward:
        self.group.prove_presence()
        return super()._function(training)


class DataParallel(Rank):
    def __init__(
        self, graph: Graph, params: dict[str, Array], target: Target, table: Table, group: Group, setup: Setup
    ) -> None:
        super().__init__(graph, params, target, table, group)
        # Each call may freeze other parameters, which DDP then sees as unused.
        self._parallel = torch.nn.parallel.DistributedDataParallel(
            self.model, process_group=group.processes, find_unused_parameters=True
        )

    def sync(self) -> None:
        for weight in self.model.state_dict().values():
            dist.broadcast(weight, src=0, group=self.group.processes)

    def save(self, folder: str) -> None:
        if self.group.rank == 0:
            super().save(folder)

    def _syncing(self, sync: bool) -> ContextManager[Any]:
        return contextlib.nullcontext() if sync else self._parallel.no_sync()

    def _function(self, training: bool) -> Forward:
        super()._function(training)
        parallel: Forward = self._parallel
        return parallel
