"""A process that has loaded PyTorch, and forks the ranks. A new rank then takes milliseconds, and not seconds."""

from __future__ import annotations

import atexit
import importlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import traceback
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Sequence

from .messages import receive, send

_SERVER = """
import importlib, json, sys
sys.path[:], module, descriptor = json.loads(sys.argv[1])
importlib.import_module(module).serve_forks(descriptor)
"""


class Child(NamedTuple):
    pid: int
    connection: Connection


class ForkServer:
    """multiprocessing's own would use pickle, and a socket file whose path a long TMPDIR makes too long."""

    def __init__(self) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _SERVER, json.dumps([sys.path, __name__, theirs.fileno()])],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        atexit.register(self._stop)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def fork(self, modules: Sequence[str], function: Any, *arguments: Any) -> Child:
        """A process that calls `function(connection, *arguments)`. The server imports `modules` first, once."""
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            send(self._connection, ("fork", [*modules, function.__module__], function.__name__, arguments))
            reduction.send_handle(self._connection, theirs.fileno(), self._process.pid)
            return Child(receive(self._connection), ours)

    def end(self, child: Child) -> str:
        """Kill it, and say how it ended."""
        child.connection.close()
        send(self._connection, ("end", child.pid))
        status = receive(self._connection)
        if os.WIFSIGNALED(status):
            return f"died of {signal.Signals(os.WTERMSIG(status)).name}"
        return f"exited with status {os.WEXITSTATUS(status)}"

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()


def serve_forks(descriptor: int) -> None:
    connection = Connection(descriptor)
    while True:
        try:
            request, *details = receive(connection)
        except (EOFError, ConnectionError):
            os._exit(0)
        if request == "fork":
            send(connection, _fork(connection, *details))
        else:
            os.kill(details[0], signal.SIGKILL)
            send(connection, os.waitpid(details[0], 0)[1])


def _fork(connection: Connection, modules: list[str], function: str, arguments: Sequence[Any]) -> int:
    with Connection(reduction.recv_handle(connection)) as theirs:
        *_, module = map(importlib.import_module, modules)
        if pid := os.fork():
            return pid
        connection.close()
        try:
            getattr(module, function)(theirs, *arguments)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)  # an orderly exit would wait for collectives that the other ranks never join
