"""The folders in which frameworks keep compiled kernels from run to run.

Frameworks load whatever they find there. So the last run to leave a folder seals it with a checksum of each file, and
the first to enter removes all that the seal does not vouch for. Runs in between share the folder under a shared lock.
"""

import contextlib
import fcntl
import json
import math
import os
import re
import shutil
import time
import uuid
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec

from dlconform._backends.loaded import stamp

MOST_BYTES = 5 * 2**30
MOST_BUILDS = 8
"""Of one backend."""
MOST_IDLE_DAYS = 30
_CLOCK_TICK = 0.02  # files are dated by a coarser clock than time.time()

_Seal = dict[str, tuple[int, int, int]]
"""Each file's size, checksum and mtime."""
_Spans = list[tuple[float, float]]


class KernelCache:
    """One build's folder, held until `close`. Raises OSError if it cannot be used."""

    def __init__(self, folder: Path) -> None:
        folder = folder.resolve()  # as the system names a library that was loaded from it
        self.files, self.load_log = folder / "files", folder / "loaded"
        self.failed_calls: _Spans = []
        """When calls ran that did not succeed. What was written then may be half a file."""
        self._folder, self._seal = folder, folder / "seal"
        self._visit = folder / "visits" / uuid.uuid4().hex
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _gate(folder.parent), contextlib.ExitStack() as on_error:
            folder.mkdir(exist_ok=True)
            self._lock = on_error.enter_context((folder / "lock").open("a+"))
            if _is_alone(self._lock):
                self._clean()
            elif self._is_outdated():
                raise OSError("another run is using kernels of an older build")
            fcntl.flock(self._lock, fcntl.LOCK_SH)
            self._visit.parent.mkdir(exist_ok=True)
            # If this run is killed, nothing that was written after it came is sealed.
            self._visit.write_text(json.dumps([(time.time(), 1e300)]))
            os.utime(folder)
            on_error.pop_all()

    def close(self) -> None:
        """Seal the folder unless another run has it, and prune the folders of all builds."""
        with contextlib.suppress(OSError), self._lock, _gate(self._folder.parent):
            try:
                self._visit.write_text(json.dumps(self.failed_calls))
                if _is_alone(self._lock):
                    self._write_seal()
            finally:
                self._lock.close()
                _prune(self._folder.parent)

    def _clean(self) -> None:
        seal, present = _read_seal(self._seal), _listing(self.files)
        intact = all(name in present and _measure(self.files / name)[:2] == seal[name][:2] for name in seal)
        if not (seal and intact) or self._is_outdated():
            # Files refer to each other, so one that is damaged spoils all.
            _remove(self.files, self._seal, self.load_log)
        else:
            _remove(*(self.files / name for name in present.keys() - seal.keys()))
        _remove(self._visit.parent)
        self.load_log.touch()

    def _is_outdated(self) -> bool:
        """Whether a file has changed that was loaded while kernels were compiled."""
        try:
            entries = msgspec.json.Decoder(tuple[str, list[int]]).decode_lines(self.load_log.read_bytes())
        except (OSError, ValueError, msgspec.DecodeError):
            return True
        return any(stamp(path) not in (then, []) for path, then in entries)

    def _write_seal(self) -> None:
        old, seal = _read_seal(self._seal), {}
        doubts = [span for visit in self._visit.parent.iterdir() for span in _read_spans(visit)]
        for name, status in _listing(self.files).items():
            size, _, mtime = old.get(name, (0, 0, 0))
            is_new = status.st_mtime_ns != mtime and status.st_size >= size  # a database may grow; nothing may shrink
            if is_new and not any(start - _CLOCK_TICK <= status.st_mtime <= end for start, end in doubts):
                seal[name] = _measure(self.files / name)
            elif name in old:
                seal[name] = old[name]
        self._seal.write_text(json.dumps(seal))


def _prune(root: Path) -> None:
    """Keep the most recently used folders that are within the limits, and any that is in use."""
    folders = [each for each in root.iterdir() if re.fullmatch(r".+-[0-9a-f]{16}", each.name) and each.is_dir()]
    total, kept = 0, Counter[str]()
    for used, folder in sorted(((each.stat().st_mtime, each) for each in folders), reverse=True):
        backend, seal = folder.name.rpartition("-")[0], _read_seal(folder / "seal")
        size = sum(entry[0] for entry in seal.values()) or sum(each.st_size for each in _listing(folder).values())
        is_idle = time.time() - used > MOST_IDLE_DAYS * 86400
        if is_idle or total + size > MOST_BYTES or kept[backend] >= MOST_BUILDS:
            with contextlib.suppress(OSError), (folder / "lock").open("a+") as lock:
                if _is_alone(lock):
                    _remove(folder)
                    continue
        total += size
        kept[backend] += 1


@contextlib.contextmanager
def _gate(root: Path) -> Iterator[None]:
    """One process at a time enters, leaves or removes a folder."""
    with (root / ".lock").open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _is_alone(lock: IO[str]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _listing(folder: Path) -> dict[str, os.stat_result]:
    found, prefix = {}, len(str(folder)) + 1
    for parent, _, names in os.walk(folder):
        for path in (f"{parent}/{name}" for name in names):
            with contextlib.suppress(FileNotFoundError):
                found[path[prefix:]] = os.stat(path)
    return found


def _measure(path: Path) -> tuple[int, int, int]:
    checksum = 0
    try:
        with path.open("rb", buffering=0) as stream:
            while block := stream.read(2**20):
                checksum = zlib.crc32(block, checksum)
            return stream.tell(), checksum, os.fstat(stream.fileno()).st_mtime_ns
    except OSError:
        return 0, -1, 0


def _read_seal(path: Path) -> _Seal:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Seal)
    except (OSError, ValueError, msgspec.DecodeError):
        return {}


def _read_spans(path: Path) -> _Spans:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Spans)
    except (OSError, ValueError, msgspec.DecodeError):
        return [(0, math.inf)]


def _remove(*paths: Path) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
