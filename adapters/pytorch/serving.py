"""What each rank does with a request, and the main loop of every rank but the first."""

from __future__ import annotations

import importlib
import time
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any, Tuple

from dlconform.adapter import Array, Capability, Graph, Setup, Table, Target, gather_tables, own_operators, preload

from .group import World
from .messages import receive, send
from .rank import DataParallel

Request = Tuple[int, str, Tuple[Any, ...]]
"""An executor's key, a method and its arguments."""
SHARDED = f"{__package__}.sharded"
"""It takes seconds to import, so only sharded targets do."""


class RankServer:
    def __init__(self, world: World, table: Table) -> None:
        self._world, self._table = world, table
        self.executors: dict[int, Any] = {}

    def obey(self, key: int, method: str, arguments: tuple[Any, ...]) -> Any:
        if method == "add_group":
            return self._world.add_group(*arguments)
        if method == "open":
            self.executors[key] = self._open(*arguments)
            return None
        if method == "close":
            return self.executors.pop(key).close()
        return getattr(self.executors[key], method)(*arguments)

    def _open(self, graph: Graph, params: dict[str, Array], target: Target, setup: Setup) -> Any:
        group, target = self._world.groups[setup.ranks], replace(target, device=self._world.device)
        build = importlib.import_module(SHARDED).build if Capability.SHARDS in target.capabilities else DataParallel
        return build(graph, params, target, self._table, group, setup)


def now() -> float:
    """By a clock that all processes share."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def failure_of(error: Exception) -> tuple[str, str, float]:
    return type(error).__name__, str(error), now()


def serve(connection: Connection, *place: Any) -> None:
    """Be a rank until the first hangs up. `place` holds the arguments of World."""
    preload()
    table = {**gather_tables(f"{__package__}.ops"), **own_operators()}
    send(connection, (None, None))
    server = RankServer(World(*place), table)
    try:
        while True:
            request, grace = receive(connection)
            try:
                send(connection, (server.obey(*request), None))
            except Exception as error:
                send(connection, (None, failure_of(error)))
                if not connection.poll(grace):
                    return  # the other ranks wait in a collective, which fails once this process is gone
                send(connection, (receive(connection), None))
    except (EOFError, ConnectionError):
        return
