"""Expanding an axis of size 1 raises if the DTensor is sharded along it."""

import os
import sys
import tempfile

import torch
import torch.distributed as dist
from torch.distributed.tensor import Shard, distribute_tensor

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"


def on_each_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = dist.init_device_mesh("cpu", (2,))
    x = distribute_tensor(torch.ones(1), mesh, [Shard(0)])
    try:
        seen = x.expand(2).full_tensor().tolist()
    except (RuntimeError, IndexError) as error:
        seen = str(error)
    torch.save(seen, f"{folder}/{rank}")
    dist.barrier()


with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_each_rank, (folder,), nprocs=2, start_method="fork")
    seen = torch.load(f"{folder}/1")
right = [1.0, 1.0]
print(f"right: {right}; seen: {seen}")
assert seen == right
