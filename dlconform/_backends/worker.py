"""A backend's process: loads one adapter and answers requests. NumPy only, Python 3.8."""

from __future__ import annotations

import contextlib
import gc
import os
import resource
import socket
import sys
from multiprocessing.reduction import recvfds
from typing import Any, NamedTuple

from dlconform._backends import printing, wire
from dlconform._backends.forking import can_fork, die_with_parent
from dlconform._backends.heap import building_to_last, bytes_in_use, trim
from dlconform._backends.loaded import LoadLog, lasting, loaded_files, loaded_packages
from dlconform._backends.loading import describe, import_adapter, load_adapter, method_of, well_formed
from dlconform._model.call import Call, Memory, Run
from dlconform._model.graph import Array, Graph
from dlconform._model.interface import Executor, FellBack, Unsupported
from dlconform._model.target import Target

_LARGE_WEIGHTS = 20 * 2**20


class Descriptors(NamedTuple):
    channel: int
    lifeline: int
    """Ends when the parent does."""
    handover: int
    """Brings the channel of each fork."""


class Server:
    """Each public method is a request."""

    def __init__(self, descriptors: Descriptors) -> None:
        self._descriptors = descriptors
        self.stage = ""
        self.load_log: LoadLog | None = None
        self._scratch = os.getcwd()
        self._executors: dict[int, Executor] = {}
        self._kept: list[Array] = []
        self._accelerators: dict[str, Target] = {}

    def prepare(self, path: str) -> bool:
        """Do the slow imports, and tell whether forks of this process would be sound."""
        with building_to_last():
            import_adapter(path)
        return can_fork(self._descriptors)

    def fork(self) -> int:
        with socket.socket(fileno=os.dup(self._descriptors.handover)) as handover:
            (channel,) = recvfds(handover, 1)
        if pid := os.fork():
            os.close(channel)
            return pid
        try:
            os.setsid()
            os.close(self._descriptors.channel)
            serve(self._descriptors._replace(channel=channel))
        except SystemExit as error:  # it must not unwind into the loop of the process that it was forked from
            os._exit(error.code if isinstance(error.code, int) else 1)
        finally:
            os._exit(1)

    def reap(self, pid: int) -> int:
        """How a fork ended, as `subprocess` gives it."""
        status = os.waitpid(pid, 0)[1]
        return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)

    def load(self, path: str) -> None:
        with building_to_last():
            self._adapter = load_adapter(path)

    def describe(self, compilers: list[str] | None = None) -> dict[str, Any]:
        return describe(self._adapter, compilers)

    def loaded(self) -> list[list[str]]:
        return [lasting(loaded_files(), self._scratch), list(loaded_packages())]

    def log_loads(self, path: str) -> None:
        self.load_log = LoadLog(path, self._scratch)

    def open(self, handle: int, graph: Graph, params: dict[str, Array], target: Target) -> None:
        self.stage = "open"
        if target.hardware:
            self._accelerators[target.device] = target
        if sum(array.nbytes for array in params.values()) > _LARGE_WEIGHTS:
            gc.collect()  # collections are rare, and an earlier network may be waiting for one
        self._executors[handle] = self._adapter.open(graph, params, target)

    def invoke(self, handle: int, method: str, *arguments: Any) -> Any:
        self.stage = method
        return method_of(self._executors[handle], method)(*arguments)

    def close(self, handle: int) -> None:
        self._kept = []
        executor = self._executors.pop(handle, None)
        if isinstance(executor, Executor):
            executor.close()

    def execute(self, graph: Graph, params: dict[str, Array], target: Target, method: str, *calls: Call) -> list[Run]:
        """Open, make each call twice and close, in one round trip."""
        try:
            self.open(-1, graph, params, target)
            return [
                self._snapshot(well_formed(self.invoke(-1, method, call), graph)) for call in calls for _ in range(2)
            ]
        finally:
            self.close(-1)

    def listing(self, *case: Any) -> dict[str, Any]:
        assert self._adapter.printer
        return printing.listing(self._adapter.printer, self._adapter.operators, *case)

    def try_script(self, body: str, cleanup: str) -> tuple[bool, float | None]:
        assert self._adapter.printer
        return printing.try_script(self._adapter.printer, body, cleanup)

    def memory(self, target: Target) -> Memory | None:
        gc.collect()
        return self._adapter.memory(target)

    def is_poisoned(self) -> bool:
        """After an illegal access or a device-side assert, every further call on the device fails too."""
        try:
            for target in self._accelerators.values():
                self._adapter.probe(target)
        except Exception:
            return True
        return False

    def heap(self) -> int | None:
        """The bytes that malloc has handed out, if it tells."""
        gc.collect()
        trim()
        return bytes_in_use()

    def keep(self, handle: int, node: str) -> list[Array]:
        """Ask for a layer's parameters, and keep those very arrays. What crosses the socket is always a copy."""
        self._kept = list(self.invoke(handle, "layer_params", node))
        return self._kept

    def kept(self, fill: float | None = None) -> list[Array]:
        """The kept arrays as they are now, after filling those that can be written."""
        for array in self._kept:
            if fill is not None and array.flags.writeable:
                array[...] = fill
        return self._kept

    @staticmethod
    def _snapshot(run: Run) -> Run:
        """A run's arrays may be views that the next run overwrites."""
        fields: list[Any] = [run.outputs, run.gradients, run.inputs]
        return Run(*({name: x.copy() if hasattr(x, "copy") else x for name, x in each.items()} for each in fields))


def serve(descriptors: Descriptors) -> None:
    die_with_parent(descriptors.lifeline, descriptors.channel, os.getcwd())
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    channel = socket.socket(fileno=descriptors.channel)
    server, stream = Server(descriptors), channel.makefile("rb")

    def read(size: int) -> bytes:
        data = stream.read(size)
        if len(data) < size:
            os._exit(0)
        return data

    while True:
        request, arguments = wire.decode(read)
        try:
            reply = wire.encode(("ok", getattr(server, request)(*arguments)))
        except Unsupported as error:
            reply = wire.encode(("unsupported", (str(error),)))
        except FellBack as error:
            reply = wire.encode(("fell-back", (str(error), error.cause)))
        except Exception as error:
            status = "poisoned" if server.is_poisoned() else "raised"
            reply = wire.encode((status, (type(error).__name__, _headline_first(error), server.stage)))
        if server.load_log:
            server.load_log.update()
        channel.sendall(reply)


def _headline_first(error: Exception) -> str:
    """Some frameworks open their message with a native traceback, and give the cause last."""
    text = str(error).strip()
    if text.startswith("Traceback (most recent call last):"):
        lines = text.splitlines()[1:]
        text = "\n".join(sorted(lines, key=lambda line: not line[:1].strip()))
        text = text.replace(f"{type(error).__name__}: ", "", 1)
    return text


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # When memory runs out, the kernel should take this process and spare pytest.
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    serve(Descriptors(*map(int, sys.argv[1:])))


if __name__ == "__main__":
    main()
