"""The worker's side of forking and of ending with its parent. NumPy only, Python 3.8."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import stat
from typing import Collection

_HARMLESS_DEVICES = ("/dev/null", "/dev/random", "/dev/urandom")


def can_fork(own: Collection[int]) -> bool:
    """A fork loses every other thread, and shares each open device, socket and pipe. `own` are the worker's."""
    if not os.path.isdir("/proc/self/task"):
        return False
    if not all(_is_harmless(int(name)) for name in os.listdir("/proc/self/fd") if int(name) not in own):
        return False
    # OpenBLAS starts threads as NumPy loads, and ends them before a fork.
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    return len(os.listdir("/proc/self/task")) == 1


def _is_harmless(descriptor: int) -> bool:
    try:
        return stat.S_ISREG(os.fstat(descriptor).st_mode) or os.readlink(f"/proc/self/fd/{descriptor}") in (
            _HARMLESS_DEVICES
        )
    except OSError:  # the listing's own, which is closed by now
        return True


def die_with_parent(lifeline: int, channel: int, scratch: str) -> None:
    """Fork a watchdog. A thread would not do: a hung kernel can hold the interpreter's lock forever."""
    if os.fork():
        return
    os.close(channel)
    os.read(lifeline, 1)
    worker_group = os.getpgrp()
    os.setpgid(0, 0)
    with contextlib.suppress(OSError):
        os.killpg(worker_group, signal.SIGKILL)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)
