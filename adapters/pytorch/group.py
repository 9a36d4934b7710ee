"""One rank's view of the process group: over gloo on the CPU, and over NCCL on GPUs."""

from __future__ import annotations

import os
import sys
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from dlconform.adapter import FellBack

TIMEOUT = timedelta(minutes=2)


class World:
    """All ranks. `name` differs from that of every earlier world of this process."""

    def __init__(self, rank: int, size: int, kind: str, store: str, name: str) -> None:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        self.device = "cpu" if kind == "cpu" else f"{kind}:{rank}"
        if kind != "cpu":
            torch.cuda.set_device(self.device)
        backend = "gloo" if kind == "cpu" else "nccl"
        dist.init_process_group(backend, store=dist.FileStore(store, size), rank=rank, world_size=size, timeout=TIMEOUT)
        self._name = name
        self.groups: dict[int, Group] = {}
        """By size, each of the first ranks."""

    def add_group(self, size: int) -> None:
        """Every rank must call this, also those outside the group."""
        self.groups[size] = Group(size, self.device, f"{self._name}_{size}")


class Group:
    """The ranks that share one model or one case."""

    def __init__(self, size: int, device: str, name: str) -> None:
        self.size, self.rank, self._device, self._name = size, dist.get_rank(), torch.device(device), name
        self.processes = dist.new_group(list(range(size)), TIMEOUT)
        self.for_checkpoints = dist.new_group(list(range(size)), TIMEOUT, "gloo")
        """A save in the background must not mix its collectives with those of training."""
        self._mesh: Any = None

    @property
    def mesh(self) -> Any:
        if self._mesh is None:
            # DTensor caches by mesh. Without a name of its own, this one would equal that of a group that is gone.
            self._mesh = dist.DeviceMesh.from_group(self.processes, self._device.type, mesh_dim_names=(self._name,))
        return self._mesh

    def prove_presence(self) -> None:
        present = torch.ones(1, device=self._device)
        dist.all_reduce(present, group=self.processes)
        if present.item() != self.size:
            raise FellBack(f"{present.item():.0f} of {self.size} ranks took part")
