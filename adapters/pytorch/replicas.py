"""DistributedDataParallel over two ranks: this process, and one long-lived child."""

from __future__ import annotations

import atexit
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from typing import Any, Callable

import torch.distributed as dist

from dlconform.adapter import Array, Call, Executor, Graph, Optimizer, Run, Table, Target, require

from .messages import receive, send
from .rank import GRACE_SECONDS, Rank, join_group, serve
from .routes import EVERY_RANK

_SECOND_RANK = """
import importlib, json, os, sys
sys.path[:], module, function, arguments = json.loads(sys.argv[1])
getattr(importlib.import_module(module), function)(*arguments)
os._exit(0)  # an orderly exit would wait for collectives that the first rank never joins
"""


class Ranks:
    """The process group. It outlives executors, but not a failure on one rank alone."""

    def __init__(self, device: str) -> None:
        self.device = device
        self._stopped = False
        self._folder = tempfile.TemporaryDirectory(prefix="dlconform-ddp-")
        store = os.path.join(self._folder.name, "store")
        self._connection, theirs = multiprocessing.Pipe()
        arguments = [theirs.fileno(), "cpu" if device == "cpu" else "cuda:1", store]
        plan = json.dumps([sys.path, serve.__module__, serve.__name__, arguments])
        with theirs:
            self.child = subprocess.Popen(
                [sys.executable, "-c", _SECOND_RANK, plan],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                cwd=self._folder.name,
            )
        atexit.register(self.stop)
        try:
            self._reply()  # a child that cannot load would leave this rank waiting for the group
            join_group(0, device, store)
        except BaseException:
            self.stop()
            raise

    @property
    def running(self) -> bool:
        return not self._stopped and self.child.poll() is None

    def both(self, first: Callable[[], Any], request: tuple[int, str, tuple[Any, ...]]) -> list[Any]:
        """What `first` gives here and `request` gives on the second rank, run at the same time."""
        if not self.running:
            raise RuntimeError("the second rank of this model has ended")
        send(self._connection, request)
        try:
            ours = first()
        except Exception as error:
            failure = self._reply()[1] if self._connection.poll(GRACE_SECONDS) else None
            if failure == (type(error).__name__, str(error)):
                send(self._connection, "carry on")  # both stopped at one point, so no collective is half done
                raise
            self.stop()
            if failure is None:
                raise
            raise RuntimeError(f"the second rank raised {': '.join(failure)}; the first raised {error!r}") from error
        theirs, failure = self._reply()
        if failure is not None:
            self.stop()
            raise RuntimeError(f"the second rank raised {': '.join(failure)}")
        return [ours, theirs]

    def stop(self) -> None:
        if self._stopped:
            return
        self._stopped = True
        atexit.unregister(self.stop)
        self.child.kill()
        self.child.wait()
        self._connection.close()
        if dist.is_initialized():
            dist.destroy_process_group()
        self._folder.cleanup()

    def _reply(self) -> Any:
        try:
            return receive(self._connection)
        except (EOFError, ConnectionError):
            status = self.child.wait()
            self.stop()
            raise RuntimeError(f"the second rank ended with status {status}") from None


class ReplicatedExecutor(Executor):
    _keys = itertools.count()

    def __init__(
        self, graph: Graph, params: dict[str, Array], target: Target, table: Table, ranks: Callable[[str], Ranks]
    ) -> None:
        require(graph.params, "DistributedDataParallel needs a model with parameters")
        self._first = Rank(graph, params, target, table)  # what this refuses never reaches the second rank
        self._key = next(self._keys)
        self._ranks = ranks(target.device)
        self._ranks.both(self._first.wrap, (self._key, "open", (graph, params)))

    def run(self, call: Call) -> Run:
        return self.run_replicas(call)[0]

    def run_replicas(self, call: Call) -> list[Run]:
        return self._on_both("run", call)

    def write(self, params: dict[str, Array], route: str) -> None:
        if route == EVERY_RANK.name:
            self._on_both("write", params, route)
        else:
            self._first.write(params, route)

    def read(self) -> list[dict[str, Array]]:
        return [weights for (weights,) in self._on_both("read")]

    def layer_params(self, node: str) -> list[Array]:
        return self._first.layer_params(node)

    def sync(self) -> None:
        self._on_both("sync")

    def step(self, call: Call, optimizer: Optimizer) -> None:
        self._on_both("step", call, optimizer)

    def save(self, folder: str) -> None:
        self._first.save(folder)

    def load(self, folder: str) -> None:
        self._on_both("load", os.path.abspath(folder))

    def close(self) -> None:
        if self._ranks.running:
            self._on_both("close")

    def _on_both(self, method: str, *arguments: Any) -> list[Any]:
        return self._ranks.both(lambda: getattr(self._first, method)(*arguments), (self._key, method, arguments))
