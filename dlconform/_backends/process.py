"""Starts a backend's process and talks to it. A crash or a hang there becomes an exception here."""

import contextlib
import importlib.util
import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from multiprocessing.reduction import sendfds
from pathlib import Path
from typing import Any

import psutil

from dlconform._backends import wire
from dlconform._model.interface import FellBack, Unsupported
from dlconform._model.remote import Died, Raised

_TAIL_BYTES, _TAIL_LINES = 4000, 25
_FORK_TIMEOUT = 300.0


class BackendProcess:
    """The connection to one backend process, whether it was started or forked."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.served = 0
        self.failed_calls: list[tuple[float, float]] = []
        """When each request began and ended that raised, crashed, hung or was interrupted."""
        self._channel, self._their_channel = socket.socketpair()
        self._log = (scratch / "stderr").open("ab+")
        self._log_start = os.fstat(self._log.fileno()).st_size
        self._process: subprocess.Popen[bytes] | _Fork | None = None
        self.pid = 0

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def resident_bytes(self) -> int:
        with contextlib.suppress(psutil.Error):
            return int(psutil.Process(self.pid).memory_info().rss)
        return 0

    def request(self, name: str, *arguments: Any, timeout: float) -> Any:
        began = time.time()
        try:
            return self._request(name, arguments, timeout)
        except (Unsupported, FellBack):
            raise
        except BaseException:
            self.failed_calls.append((began, time.time()))
            raise

    def _request(self, name: str, arguments: tuple[Any, ...], timeout: float) -> Any:
        if self._process is None:
            raise Died("crash", "the backend's process has already ended")
        message = wire.encode((name, arguments))
        if self.served:
            self._log_start = os.fstat(self._log.fileno()).st_size
        deadline = time.monotonic() + timeout
        try:
            self._channel.settimeout(timeout)
            self._channel.sendall(message)
            status, content = wire.decode(lambda size: self._read(size, deadline))
        except TimeoutError:
            raise self._death("timeout", f"no answer within {timeout:g} s") from None
        except (EOFError, ConnectionError):
            raise self._death("crash", *self._cause_of_death()) from None
        except BaseException:
            self.stop()  # its answer would be taken for the next request's
            raise
        if status == "ok":
            return content
        if status == "poisoned":
            self.stop()
            raise Raised(*content)
        raise {"raised": Raised, "unsupported": Unsupported, "fell-back": FellBack}[status](*content)

    def stop(self) -> None:
        if self._process is not None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.wait()
            self._process = None
        for each in (self._channel, self._their_channel, self._log):
            each.close()

    def _read(self, size: int, deadline: float) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            # The process's children may hold the socket open after it has died.
            while not select.select([self._channel], [], [], 0.2)[0]:
                if not self.alive:
                    raise EOFError
                if time.monotonic() > deadline:
                    raise TimeoutError
            count = self._channel.recv_into(rest)
            if not count:
                raise EOFError
            rest = rest[count:]
        return data

    def _cause_of_death(self) -> tuple[str, str]:
        """In words, and the signal's name if there was one."""
        try:
            status = self._process.wait(10) if self._process else 0
        except subprocess.TimeoutExpired:
            return "the process closed its connection", ""
        if status >= 0:
            return f"the process exited with status {status}", ""
        name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
        return f"the process died of {name}" + (", as it does when memory runs out" if name == "SIGKILL" else ""), name

    def _death(self, outcome: str, cause: str, signal_name: str = "") -> Died:
        self._log.seek(max(self._log_start, os.fstat(self._log.fileno()).st_size - _TAIL_BYTES))
        lines = self._log.read().decode(errors="replace").strip().splitlines()[-_TAIL_LINES:]
        self.stop()
        return Died(outcome, cause, signal_name, "\n".join(lines), not self.served)


class StartedProcess(BackendProcess):
    def __init__(self, python: str, adapter: str, environment: Mapping[str, str]) -> None:
        """`{scratch}` in a variable's value is a folder that goes when the process does."""
        super().__init__(Path(tempfile.mkdtemp(prefix="dlconform-")))
        (self._lifeline, lifeline), (self._handover, handover) = socket.socketpair(), socket.socketpair()
        variables = {name: value.replace("{scratch}", str(self.scratch)) for name, value in environment.items()}
        inherited = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        with self._their_channel, lifeline, handover:
            descriptors = [each.fileno() for each in (self._their_channel, lifeline, handover)]
            try:
                _link_packages(self.scratch, adapter)
                self._process = subprocess.Popen(
                    [python, "-m", "dlconform._backends.worker", *map(str, descriptors)],
                    cwd=self.scratch,
                    env={**os.environ, **variables, "PYTHONPATH": os.pathsep.join([str(self.scratch), *inherited])},
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=descriptors,
                    start_new_session=True,
                )
            except OSError as error:
                self.stop()
                raise Died("crash", f"{python} cannot be started: {error.strerror}") from None
        self.pid = self._process.pid

    def fork(self) -> BackendProcess:
        """A copy of this process, in its folder, which ends when it does."""
        child = BackendProcess(self.scratch)
        try:
            with child._their_channel, contextlib.suppress(ConnectionError):  # the request tells why it has ended
                sendfds(self._handover, [child._their_channel.fileno()])
            child.pid = self.request("fork", timeout=_FORK_TIMEOUT)
        except BaseException:
            child.stop()
            raise
        child._process = _Fork(self, child.pid)
        return child

    def stop(self) -> None:
        super().stop()
        self._lifeline.close()
        self._handover.close()
        shutil.rmtree(self.scratch, ignore_errors=True)


class _Fork:
    """As much of Popen as is needed, for a process whose status only its own parent can get."""

    def __init__(self, parent: BackendProcess, pid: int) -> None:
        self.pid, self._parent = pid, parent
        self._status: int | None = None
        self._process = psutil.Process(pid)

    def poll(self) -> int | None:
        with contextlib.suppress(psutil.NoSuchProcess):
            if self._status is None and self._process.status() != psutil.STATUS_ZOMBIE:
                return None
        return self.wait()

    def kill(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.kill()

    def wait(self, timeout: float = _FORK_TIMEOUT) -> int:
        if self._status is None:
            try:
                self._status = int(self._parent.request("reap", self.pid, timeout=timeout))
            except Died as error:  # a fork is killed when its parent ends
                self._status = -signal.SIGKILL
                if error.outcome == "timeout" and timeout < _FORK_TIMEOUT:
                    raise subprocess.TimeoutExpired("fork", timeout) from None
        return self._status


def _link_packages(folder: Path, adapter: str) -> None:
    """Make dlconform and the adapter's package importable, and nothing else of this interpreter's."""
    core = folder / "dlconform"
    core.mkdir()
    for entry in Path(__file__).parent.parent.iterdir():
        (core / entry.name).symlink_to(entry)
    for name in ("dlconform.adapters", adapter.partition(":")[0].partition(".")[0]):
        link = folder.joinpath(*name.split("."))
        spec = None if link.exists() else importlib.util.find_spec(name)
        if spec and spec.submodule_search_locations:
            link.symlink_to(os.path.abspath(next(iter(spec.submodule_search_locations))))
        elif spec and spec.origin:
            link.with_suffix(".py").symlink_to(os.path.abspath(spec.origin))
