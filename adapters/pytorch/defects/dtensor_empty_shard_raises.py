"""The maximum of a DTensor raises on a rank whose shard is empty, while the others go on."""

import os
import sys
import tempfile

import torch
import torch.distributed as dist
from torch.distributed.tensor import Shard, distribute_tensor

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"


def on_each_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=3)
    mesh = dist.init_device_mesh("cpu", (3,))
    x = distribute_tensor(torch.ones(2), mesh, [Shard(0)])
    try:
        seen = tuple(x.max().shape)
    except (RuntimeError, IndexError) as error:
        seen = str(error)
    torch.save(seen, f"{folder}/{rank}")
    dist.barrier()


with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_each_rank, (folder,), nprocs=3, start_method="fork")
    seen = torch.load(f"{folder}/2")
right = ()
print(f"right: {right}; seen: {seen}")
assert seen == right
