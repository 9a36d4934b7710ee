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
from pathlib import Path
from typing import Any

import psutil

from dlconform._backends import wire
from dlconform._model.interface import FellBack, Unsupported
from dlconform._model.remote import Died, Raised

_TAIL_BYTES, _TAIL_LINES = 4000, 25


class BackendProcess:
    def __init__(self, python: str, adapter: str, environment: Mapping[str, str]) -> None:
        """`{scratch}` in a variable's value is a folder that goes when the process does."""
        self.served = 0
        self.failed_calls: list[tuple[float, float]] = []
        """When each request began and ended that raised, crashed, hung or was interrupted."""
        self.scratch = Path(tempfile.mkdtemp(prefix="dlconform-"))
        self._channel, their_channel = socket.socketpair()
        their_lifeline, self._lifeline = os.pipe()
        self._log = (self.scratch / "stderr").open("ab+")
        self._log_start = 0
        self._process: subprocess.Popen[bytes] | None = None
        variables = {name: value.replace("{scratch}", str(self.scratch)) for name, value in environment.items()}
        inherited = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        try:
            _link_packages(self.scratch, adapter)
            self._process = subprocess.Popen(
                [python, "-m", "dlconform._backends.worker", str(their_channel.fileno()), str(their_lifeline)],
                cwd=self.scratch,
                env={**os.environ, **variables, "PYTHONPATH": os.pathsep.join([str(self.scratch), *inherited])},
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=(their_channel.fileno(), their_lifeline),
                start_new_session=True,
            )
        except OSError as error:
            self.stop()
            raise Died("crash", f"{python} cannot be started: {error.strerror}") from None
        finally:
            their_channel.close()
            os.close(their_lifeline)
        self.pid = self._process.pid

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
        self._log_start = os.fstat(self._log.fileno()).st_size if self.served else 0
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
        if self._log.closed:
            return
        if self._process is not None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
        os.close(self._lifeline)
        self._channel.close()
        self._log.close()
        shutil.rmtree(self.scratch, ignore_errors=True)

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
