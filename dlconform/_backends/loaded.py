"""The files that a backend's process has loaded. Runs in that process: NumPy only, Python 3.8."""

from __future__ import annotations

import contextlib
import json
import os
import sys


def stamp(path: str) -> list[int]:
    """Changes when the file does; empty if there is none. A copy can keep the size and the mtime, but not the ctime."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def loaded_files() -> set[str]:
    """Modules and shared libraries."""
    found = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    paths = {path for path in found if isinstance(path, str) and os.path.isabs(path)}
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as maps:
        paths.update(line.split(maxsplit=5)[-1].rstrip("\n") for line in maps if ".so" in line)
    return paths


def lasting(paths: set[str], scratch: str) -> list[str]:
    """dlconform and the adapter are reached through links in the process's temporary folder."""
    real = (os.path.realpath(path) if path.startswith(scratch) else path for path in paths)
    return [path for path in real if not path.startswith(scratch)]


def loaded_packages() -> set[str]:
    """The folders of top-level packages. dlconform's holds only links, and is another for each process."""
    tops = [module for name, module in list(sys.modules.items()) if "." not in name and name != "dlconform"]
    return {os.path.realpath(path) for module in tops for path in getattr(module, "__dict__", {}).get("__path__") or ()}


class LoadLog:
    """Appends each loaded file's stamp to a kernel cache's log. A compiler may be imported only when it is needed."""

    def __init__(self, path: str, scratch: str) -> None:
        self._path, self._scratch = path, scratch
        self._seen: set[str] = set()
        self._requests = self._modules = 0

    def update(self) -> None:
        self._requests += 1
        # A library can be loaded without a module, so look now and then in any case.
        if len(sys.modules) == self._modules and self._requests & (self._requests - 1):
            return
        new = loaded_files() - self._seen
        self._seen |= new
        self._modules = len(sys.modules)
        cache = os.path.dirname(self._path)
        outside = [path for path in lasting(new, self._scratch) if not path.startswith(cache)]
        if outside:
            with contextlib.suppress(OSError), open(self._path, "ab+", buffering=0) as log:
                log.seek(0)
                lines = {json.dumps([path, stamp(path)]).encode() + b"\n" for path in outside}
                log.write(b"".join(lines.difference(log.read().splitlines(keepends=True))))
