"""What this machine has: cores, memory, and the GPUs that the driver sees."""

import contextlib
import ctypes
import functools
import os
import platform
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import pynvml

_GIB = 2**30
_HOST_BYTES_PER_WORKER = int(2.5 * _GIB)
# Up to three backend processes, each with a context, library workspaces and a model.
_GPU_BYTES_PER_WORKER = 4 * _GIB


@dataclass(frozen=True)
class Gpu:
    name: str
    memory: int
    free: int


def cores() -> int:
    """Those that this process may use, under its affinity mask and its container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, -(-quota // period))
    return count


def available_memory() -> int:
    available = int(psutil.virtual_memory().available)
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            available = min(available, int(Path(limit).read_text()))
    return available


def workers_that_fit() -> int:
    limits = [cores(), available_memory() // _HOST_BYTES_PER_WORKER]
    return max(1, min(limits + [gpu.free // _GPU_BYTES_PER_WORKER for gpu in gpus()]))


@functools.cache
def cpu_model() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


@contextlib.contextmanager
def nvml() -> Iterator[list[Any]]:
    """Handles of the GPUs and MIG instances that CUDA sees, in its order; none without NVIDIA's driver."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        yield []
        return
    try:
        yield [_handle(each) for each in _cuda_uuids()]
    finally:
        pynvml.nvmlShutdown()


def gpus() -> list[Gpu]:
    with contextlib.suppress(pynvml.NVMLError), nvml() as handles:
        named = [(str(pynvml.nvmlDeviceGetName(each)), pynvml.nvmlDeviceGetMemoryInfo(each)) for each in handles]
        return [Gpu(name, int(memory.total), int(memory.free)) for name, memory in named]
    return []


def driver_usage(pid: int) -> tuple[int | None, int] | None:
    """The GPU memory that the driver shows in use: by a process, and by all. None without a GPU.

    In a container the driver knows processes by other ids, and the first is None.
    """
    with contextlib.suppress(pynvml.NVMLError), nvml() as handles:
        total = sum(int(pynvml.nvmlDeviceGetMemoryInfo(each).used) for each in handles)
        own: list[int] = []
        with contextlib.suppress(pynvml.NVMLError):
            processes = [found for each in handles for found in pynvml.nvmlDeviceGetComputeRunningProcesses(each)]
            own = [int(each.usedGpuMemory) for each in processes if each.pid == pid and each.usedGpuMemory]
        return (sum(own) if own else None, total) if handles else None
    return None


def driver_version() -> str:
    with contextlib.suppress(pynvml.NVMLError), nvml() as handles:
        return str(pynvml.nvmlSystemGetDriverVersion()) if handles else ""
    return ""


@functools.cache
def _cuda_uuids() -> list[uuid.UUID]:
    """NVML itself lists whole cards in the order of their buses, and ignores CUDA's variables."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
        get_uuid = cuda.cuDeviceGetUuid_v2  # the first version gives a MIG instance its card's
    except (OSError, AttributeError):
        return []
    count, device, octets = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.pointer(count)):
        return []
    return [
        uuid.UUID(bytes=octets.raw)
        for index in range(count.value)
        if not (cuda.cuDeviceGet(ctypes.pointer(device), index) or get_uuid(octets, device))
    ]


def _handle(device: uuid.UUID) -> Any:
    try:
        return pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{device}")
    except pynvml.NVMLError:
        return pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{device}")
