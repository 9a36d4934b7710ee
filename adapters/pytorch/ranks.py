"""The processes of a process group: this one, which is the first rank, and long-lived children."""

from __future__ import annotations

import atexit
import contextlib
import itertools
import os
import re
import tempfile
from multiprocessing.connection import wait
from typing import Any, Dict, NoReturn, Optional, Sequence, Tuple

import torch.distributed as dist

from dlconform.adapter import FellBack, Table, Unsupported

from .forks import ForkServer
from .group import World
from .messages import receive, send
from .serving import RankServer, Request, failure_of, now, serve

Replies = Dict[int, Optional[Tuple[Any, Any]]]
"""By rank: its result and its failure, or None if it has ended."""


class Ranks:
    """The group outlives executors, and any error that leaves no rank waiting in a collective."""

    _worlds = itertools.count()

    def __init__(self, device: str, size: int, table: Table, forks: ForkServer, modules: Sequence[str] = ()) -> None:
        self.device, self.size, self._forks = device, size, forks
        # Not the system's folder, where it would stay when this process is killed.
        self._folder = tempfile.TemporaryDirectory(prefix="ranks-", dir=os.getcwd())
        place = size, device.partition(":")[0], os.path.join(self._folder.name, "store"), f"world{next(self._worlds)}"
        self.children = {rank: forks.fork(modules, serve, rank, *place) for rank in range(1, size)}
        self._stopped, self._grace = False, 0.0
        atexit.register(self.stop)
        try:
            self._results(size)  # a child that cannot load would leave this rank waiting for the group
            self._world = World(0, *place)
        except BaseException:
            self.stop()
            raise
        self.first = RankServer(self._world, table)

    @property
    def running(self) -> bool:
        # Between requests, a child has nothing to say but that it has ended.
        return not self._stopped and not wait([child.connection for child in self.children.values()], 0)

    def request(self, count: int, request: Request, grace: float) -> list[Any]:
        """What each of the first `count` ranks gives. One that fails waits `grace` seconds for the others."""
        if self._stopped:
            raise RuntimeError("the ranks of this model have been stopped, after an error on some of them")
        self._grace = grace
        if count not in self._world.groups:
            self._ask(self.size, (0, "add_group", (count,)))
        return self._ask(count, request)

    def stop(self) -> None:
        if self._stopped:
            return
        self._stopped = True
        atexit.unregister(self.stop)
        while self.children:
            with contextlib.suppress(EOFError, ConnectionError):
                self._forks.end(self.children.popitem()[1])
        if dist.is_initialized():
            dist.destroy_process_group()
        self._folder.cleanup()

    def _ask(self, count: int, request: Request) -> list[Any]:
        for rank in range(1, count):
            with contextlib.suppress(ConnectionError):  # its reply then shows that it has ended
                send(self.children[rank].connection, (request, self._grace))
        try:
            ours = self.first.obey(*request)
        except Exception as error:
            self._fail(count, {0: (None, failure_of(error))}, error)
        return [ours, *self._results(count)]

    def _results(self, count: int) -> list[Any]:
        replies: Replies = {0: (None, None)}
        while len(replies) < count:
            self._listen(count, replies, None)
            if any(reply is None or reply[1] for reply in replies.values()):
                self._fail(count, replies, None)
        return [reply[0] for rank, reply in sorted(replies.items()) if rank and reply]

    def _listen(self, count: int, replies: Replies, timeout: float | None) -> None:
        """Adds the next replies."""
        awaited = {rank: self.children[rank].connection for rank in range(1, count) if rank not in replies}
        ready = wait(list(awaited.values()), timeout)
        for rank in (rank for rank, connection in awaited.items() if connection in ready):
            try:
                replies[rank] = receive(awaited[rank])
            except (EOFError, ConnectionError):
                replies[rank] = None

    def _fail(self, count: int, replies: Replies, ours: Exception | None) -> NoReturn:
        """Raise the cause, and not what the other ranks make of it."""
        self._listen(count, replies, 0)
        # A rank ends only after the grace period, so an error before that does not follow from another.
        cutoff = min((reply[1][2] for reply in replies.values() if reply and reply[1]), default=0.0) + self._grace
        while len(replies) < count and all(replies.values()) and now() < cutoff:
            self._listen(count, replies, cutoff - now())
        if dead := [rank for rank, reply in replies.items() if reply is None]:
            how = self._forks.end(self.children.pop(min(dead)))
            self.stop()
            raise RuntimeError(f"rank {min(dead)} {how}") from ours
        failures = {rank: reply[1] for rank, reply in replies.items() if reply and reply[1]}
        # If all stopped at one point, no collective is half done. Their shards' sizes may differ.
        alike = len(failures) == count and len({re.sub(r"\d+", "", str(each[:2])) for each in failures.values()}) == 1
        # Nor is one if a rank got to the end, since gloo waits for the others in each.
        finished = len(failures) < len(replies) == count and self.device == "cpu"
        if not ((alike or finished) and self._carry_on(failures.keys() - {0})):
            self.stop()
        rank = min(rank for rank, (*_, when) in failures.items() if alike or when <= cutoff)
        if rank == 0 and ours:
            raise ours
        kind, text, _ = failures[rank]
        if own := {each.__name__: each for each in (FellBack, Unsupported)}.get(kind):
            raise own(f"on rank {rank}, {text}") from ours
        raise RuntimeError(f"rank {rank} raised {kind}: {text}") from ours

    def _carry_on(self, ranks: set[int]) -> bool:
        """Whether they were all still waiting."""
        try:
            for connection in (self.children[rank].connection for rank in ranks):
                send(connection, "carry on")
                receive(connection)
        except (EOFError, ConnectionError):
            return False
        return True
