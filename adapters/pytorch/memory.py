"""Makes new memory hold NaN, so that an element which no kernel writes to shows."""

from __future__ import annotations

import contextlib
from typing import Iterator

import torch

from dlconform.adapter import nan_in_new_memory, require

# In bytes. A caching allocator has one pool for blocks of up to 1 MiB, and one for larger ones.
_BLOCKS = (2**26, *[2**20] * 8, *(2**power for power in range(19, 8, -1) for _ in range(4)))


@contextlib.contextmanager
def poisoned(device: torch.device) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if device.type == "cpu":
            stack.enter_context(nan_in_new_memory())  # also reaches the outputs that a kernel allocates for itself
            # This turns on `fill_uninitialized_memory`. On an accelerator it would also select other kernels.
            stack.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
            torch.set_deterministic_debug_mode("warn")
        else:
            _refill_cache(device)
        fresh = torch.empty(1000, device=device).cpu()
        require(fresh.isnan().all(), "this device's new memory cannot be made to hold NaN")
        yield


def _refill_cache(device: torch.device) -> None:
    """Leaves a caching allocator with only such free blocks as have all bits set, which is NaN in every format."""
    module = torch.get_device_module(device)
    require(hasattr(module, "empty_cache"), "this device has no caching allocator to fill with NaN")
    module.empty_cache()
    blocks = [torch.full((size // 4,), -1, dtype=torch.int32, device=device) for size in _BLOCKS]
    del blocks
