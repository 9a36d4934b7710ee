"""Shrinking, and the rule that tells a leak from noise and from a cache."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pynvml
import pytest

from dlconform._backends import machine
from dlconform.suites._gauges import HEAP, IN_USE, find_leak
from dlconform.suites._sequences import draw_actions, shrink

MIB = 2**20


def test_a_seed_settles_a_sequence():
    one, again, other = (draw_actions(np.random.default_rng(seed), ["write", "step", "load"], 20) for seed in (1, 1, 2))
    assert one == again != other
    assert {action.kind for action in one} == {"write", "step", "load"}


@pytest.mark.parametrize("needed", [(), (0,), (19,), (3, 4), (2, 9, 17)])
def test_shrinking_keeps_only_what_the_failure_needs(needed):
    assert shrink(range(20), lambda items: set(needed) <= set(items)) == list(needed)


def leak_in(held, gauge=HEAP):
    """`held(n)` is the gauge's reading after n cycles."""
    cycles = []
    return find_leak(lambda: cycles.append(None), lambda: {gauge: int(held(len(cycles)))}, 2)


def test_steady_growth_is_a_leak_even_if_other_memory_is_freed_once():
    assert leak_in(lambda n: n * MIB - 300 * MIB * (n > 7)).per_cycle == MIB


def test_an_allocators_own_count_is_held_to_the_byte():
    assert leak_in(lambda n: 512 * n, IN_USE).per_cycle == 512


@pytest.mark.parametrize(
    "held",
    [lambda n: 500 * MIB * (n > 3), lambda n: min(n, 16) * 8 * MIB, lambda n: n % 8 * 8 * MIB, lambda n: n * 50_000],
    ids=["late warm-up", "bounded cache", "collected now and then", "bookkeeping"],
)
def test_what_is_not_a_leak(held):
    assert leak_in(held) is None


def test_noise_of_a_mebibyte_a_reading_is_no_leak():
    rng = np.random.default_rng(0)
    assert not any(leak_in(lambda n: rng.normal(0, MIB)) for _ in range(2000))


@pytest.mark.parametrize(("pid", "own"), [(7, 30), (8, None)])
def test_the_drivers_count_is_per_process_only_if_the_driver_knows_it(monkeypatch, pid, own):
    processes = [SimpleNamespace(pid=7, usedGpuMemory=15), SimpleNamespace(pid=9, usedGpuMemory=4)]
    monkeypatch.setattr(machine, "nvml", lambda: contextlib.nullcontext(["first", "second"]))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMemoryInfo", lambda _: SimpleNamespace(used=20))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda _: processes)
    assert machine.driver_usage(pid) == (own, 40)
