"""One rank of DistributedDataParallel, and the main loop of the second rank's process."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from datetime import timedelta
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from dlconform.adapter import Call, FellBack, Optimizer, Target, gather_tables, own_operators, preload

from .messages import receive, send
from .modes import Forward
from .weights import ModelExecutor

WORLD_SIZE = 2
GRACE_SECONDS = 5.0
"""How long a rank that failed waits to hear that the other failed too."""


def join_group(rank: int, device: str, store: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    if device != "cpu":
        torch.cuda.set_device(device)
    dist.init_process_group(
        "gloo" if device == "cpu" else "nccl",
        store=dist.FileStore(store, WORLD_SIZE),
        rank=rank,
        world_size=WORLD_SIZE,
        timeout=timedelta(minutes=2),
    )


class Rank(ModelExecutor):
    """One replica. Every rank must call `wrap`, `run`, `step` and `sync` together."""

    def wrap(self) -> None:
        # Each call may freeze other parameters, which DDP then sees as unused.
        self._parallel: Forward = torch.nn.parallel.DistributedDataParallel(self.model, find_unused_parameters=True)

    def step(self, call: Call, optimizer: Optimizer) -> None:
        rank = dist.get_rank()
        inputs = {name: np.split(array, WORLD_SIZE)[rank] for name, array in call.inputs.items()}
        # DDP averages gradients. Its docs get their sum by scaling the loss.
        cotangents = {name: np.split(array, WORLD_SIZE)[rank] * WORLD_SIZE for name, array in call.cotangents.items()}
        super().step(replace(call, inputs=inputs, cotangents=cotangents), optimizer)

    def sync(self) -> None:
        for weight in self.model.state_dict().values():
            dist.broadcast(weight, src=0)

    def _function(self, training: bool) -> Forward:
        super()._function(training)
        present = torch.ones(1, device=self.device)
        dist.all_reduce(present)
        if present.item() != WORLD_SIZE:
            raise FellBack(f"{present.item():.0f} of {WORLD_SIZE} ranks took part")
        return self._parallel


def serve(descriptor: int, device: str, store: str) -> None:
    """Be the second rank until the first hangs up."""
    connection = Connection(descriptor)
    preload()
    table = {**gather_tables(f"{__package__}.ops"), **own_operators()}
    send(connection, "ready")
    join_group(1, device, store)
    replicas: dict[int, Rank] = {}

    def obey(key: int, method: str, arguments: tuple[Any, ...]) -> Any:
        if method == "open":
            graph, params = arguments
            replicas[key] = Rank(graph, params, Target(device, "ddp"), table)
            return replicas[key].wrap()
        if method == "close":
            return replicas.pop(key).close()
        return getattr(replicas[key], method)(*arguments)

    try:
        while True:
            request = receive(connection)
            try:
                send(connection, (obey(*request), None))
            except Exception as error:
                send(connection, (None, (type(error).__name__, str(error))))
                if not connection.poll(GRACE_SECONDS):
                    return  # the first rank waits in a collective, which fails once this process is gone
                receive(connection)
    except (EOFError, ConnectionError):
        return
