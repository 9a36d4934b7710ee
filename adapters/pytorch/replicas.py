"""An executor that is one executor on each rank of a process group."""

from __future__ import annotations

import itertools
import os
from dataclasses import replace
from typing import Any

from dlconform.adapter import Array, Call, Capability, Executor, Graph, Optimizer, Reach, Run, Setup, Table, Target

from .forks import ForkServer
from .ranks import Ranks
from .serving import SHARDED

GRACE_SECONDS = 10.0
"""How long a rank that failed waits to hear that the others failed too."""


class Launcher:
    """Keeps one group of ranks running, and starts another when that has ended or does not fit."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._forks: ForkServer | None = None
        self.ranks: Ranks | None = None

    def ranks_for(self, target: Target) -> Ranks:
        ranks, sharded = self.ranks, Capability.SHARDS in target.capabilities
        if ranks and ranks.running and ranks.device == target.device:
            # Some of the calls that load a sharded model take no group, and use all ranks.
            fits = ranks.size == target.ranks if sharded else ranks.size >= target.ranks
            if fits:
                return ranks
        if ranks:
            ranks.stop()
        if self._forks is None or not self._forks.running:
            self._forks = ForkServer()
        self.ranks = Ranks(target.device, target.ranks, self._table, self._forks, [SHARDED] * sharded)
        return self.ranks


class ReplicatedExecutor(Executor):
    _keys = itertools.count()

    def __init__(self, graph: Graph, params: dict[str, Array], target: Target, launcher: Launcher) -> None:
        self._case, self._target = (graph, params), target
        self._ranks = launcher.ranks_for(target)
        # A check goes on with a model after a write that all ranks refuse. After an operator's error, none does.
        self._grace = GRACE_SECONDS if graph.params else GRACE_SECONDS / 10
        self._count = 0
        """The number of ranks on which it is open."""
        self.rebuild(Setup())

    def rebuild(self, setup: Setup) -> None:
        self.close()
        self._key, count = next(self._keys), setup.ranks or self._target.ranks
        opening = self._key, "open", (*self._case, self._target, replace(setup, ranks=count))
        self._ranks.request(count, opening, self._grace)
        self._count = count

    def run(self, call: Call) -> Run:
        return self.run_replicas(call)[0]

    def run_replicas(self, call: Call) -> list[Run]:
        if call.ranks not in (0, self._count):
            self.rebuild(Setup(call.ranks))
        return self._on_all("run", call)

    def collective(self, kind: str, call: Call) -> list[Run]:
        return [run for (run,) in self._on_all("collective", kind, call)]

    def write(self, params: dict[str, Array], route: str) -> None:
        if any(each.name == route and each.reach is Reach.ALL for each in self._target.routes):
            self._on_all("write", params, route)
        else:
            self._ranks.first.executors[self._key].write(params, route)

    def read(self) -> list[dict[str, Array]]:
        return [weights for (weights,) in self._on_all("read")]

    def layer_params(self, node: str) -> list[Array]:
        arrays: list[Array] = self._on_all("layer_params", node)[0]
        return arrays

    def sync(self) -> None:
        self._on_all("sync")

    def step(self, call: Call, optimizer: Optimizer) -> None:
        self._on_all("step", call, optimizer)

    def backward(self, call: Call, sync: bool) -> None:
        self._on_all("backward", call, sync)

    def clip(self, limit: float) -> list[float]:
        return [norm for (norm,) in self._on_all("clip", limit)]

    def update(self, optimizer: Optimizer) -> None:
        self._on_all("update", optimizer)

    def save(self, folder: str) -> None:
        self._on_all("save", os.path.abspath(folder))

    def start_save(self, folder: str) -> None:
        self._on_all("start_save", os.path.abspath(folder))

    def load(self, folder: str) -> None:
        self._on_all("load", os.path.abspath(folder))

    def close(self) -> None:
        if self._count and self._ranks.running:
            self._on_all("close")
        self._count = 0

    def _on_all(self, method: str, *arguments: Any) -> list[Any]:
        return self._ranks.request(self._count, (self._key, method, arguments), self._grace)
