"""A process's heap: Python's collector, and what glibc's malloc has handed out. Python 3.8."""

from __future__ import annotations

import contextlib
import ctypes
import gc
from typing import Iterator

_FIELDS = ("arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost")
_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000
_M_PERTURB = -6


class _MallInfo2(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in _FIELDS]


@contextlib.contextmanager
def building_to_last() -> Iterator[None]:
    """For millions of objects that live as long as the process, which the collector would walk again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        gc.enable()


@contextlib.contextmanager
def nan_in_new_memory() -> Iterator[None]:
    """Has glibc's malloc set all bits of what it hands out, which is NaN in every format. Elsewhere it does nothing."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda option, value: 0)
    mallopt(_M_PERTURB, 0x100)  # new memory gets the complement of the low byte, and 0 would turn it off
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)


def trim() -> None:
    """Has glibc give free pages back to the system."""
    getattr(ctypes.CDLL(None), "malloc_trim", lambda keep: 0)(0)


def bytes_in_use() -> int | None:
    """None without glibc 2.33."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "mallinfo2"):
        return None
    libc.mallinfo2.restype = _MallInfo2
    counts = libc.mallinfo2()
    return int(counts.uordblks + counts.hblkhd)
