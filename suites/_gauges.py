"""Measures a backend's memory, and tells steady growth from noise and from caches."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dlconform.testing import Deviation, LiveTarget, Mismatch, driver_usage, note

ROUNDS = 8
_QUIET_ROUNDS = 2
"""A gauge that stands still in this many rounds does not leak."""
# Frameworks keep a little for each graph that they have seen, and the system counts in pages of up to 2 MiB.
LEAST_HOST_LEAK = 768 * 2**10
_MIB = 2**20


@dataclass(frozen=True)
class Gauge:
    name: str
    """Known defects match this as the wrong tensor."""
    words: str
    least_leak: int
    """In bytes a cycle."""


IN_USE = Gauge("allocator", "the memory that the framework's allocator has in use", 1)
HEAP = Gauge("heap", "the host memory that malloc has handed out", LEAST_HOST_LEAK)
RESIDENT = Gauge("resident", "the process's resident memory", LEAST_HOST_LEAK)
BESIDE_ALLOCATOR = Gauge("driver", "the device memory that the driver shows beside the allocator's", LEAST_HOST_LEAK)
Reading = dict[Gauge, int]


@dataclass(frozen=True)
class Leak:
    gauge: Gauge
    per_cycle: float
    cycles: int

    @property
    def mismatch(self) -> Mismatch:
        """Its budget is the least growth that counts as a leak."""
        statement = f"{self.gauge.words} grows by {size(self.per_cycle)} each time, steadily over {self.cycles} times"
        least, error = self.gauge.least_leak, self.per_cycle / self.gauge.least_leak
        growth = Deviation((), self.per_cycle, 0, (0, least), error, 1, 1, finite_error=error, relative=error)
        return Mismatch("leak", statement, self.gauge.name, deviation=growth)


def size(count: float) -> str:
    return f"{count / _MIB:,.1f} MiB" if count >= _MIB / 10 else f"{count:,.0f} bytes"


def read_gauges(target: LiveTarget) -> Reading:
    """Each without what the allocator says it caches. Notes what is cached, and what the driver shows."""
    allocator, heap = target.request("memory", target.spec), target.request("heap")
    on_host = not target.spec.hardware
    cached_on_host = allocator.cached if allocator and on_host else 0
    reading = {IN_USE: allocator.in_use} if allocator else {}
    reading |= {} if heap is None else {HEAP: heap - cached_on_host}
    reading[RESIDENT] = target.process.resident_bytes() - cached_on_host
    if allocator:
        note("allocator", f"{size(allocator.in_use)} in use, {size(allocator.cached)} cached")
    if not on_host and (usage := driver_usage(target.process.pid)):
        own, total = usage
        # Other processes move the total, so it is only reported.
        note("driver", f"shows {size(total)} in use" + (f", {size(own)} by this process" if own else ""))
        if own:
            reading[BESIDE_ALLOCATOR] = own - (allocator.in_use + allocator.cached if allocator else 0)
    return reading


def find_leak(cycle: Callable[[], None], read: Callable[[], Reading], cycles: int) -> Leak | None:
    """A leak grows in nearly every round of `cycles` cycles. A warm-up, a bounded cache and noise do not."""
    readings: list[Reading] = []
    for _ in range(1 + ROUNDS):
        for _ in range(cycles):
            cycle()
        readings.append(read())
        growths = {gauge: _growth(gauge, readings, cycles) for gauge in readings[0]}
        growing = [gauge for gauge, growth in growths.items() if _quiet(gauge, growth) < _QUIET_ROUNDS]
        if not growing:
            return None
    for gauge in growing:
        # A cache that is full at last has stopped growing.
        if not _quiet(gauge, growths[gauge][-1:]):
            return Leak(gauge, sorted(growths[gauge])[ROUNDS // 2], ROUNDS * cycles)
    return None


def _growth(gauge: Gauge, readings: Sequence[Reading], cycles: int) -> list[float]:
    """A cycle's, in each round."""
    pairs = itertools.pairwise(readings)
    return [(new[gauge] - old[gauge]) / cycles if gauge in old and gauge in new else 0.0 for old, new in pairs]


def _quiet(gauge: Gauge, growth: Sequence[float]) -> int:
    return sum(each < gauge.least_leak for each in growth)
