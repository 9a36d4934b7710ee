"""A convolution of DTensors runs on the shards as they lie, whatever placement it then claims for the result."""

import os
import sys
import tempfile

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"


def on_each_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = dist.init_device_mesh("cpu", (2,))
    x = distribute_tensor(torch.ones(1, 1, 4), mesh, [Replicate()])
    w = distribute_tensor(torch.ones(1, 1, 4), mesh, [Shard(2)])
    seen = F.conv1d(x, w).full_tensor().tolist()
    torch.save(seen, f"{folder}/{rank}")
    dist.barrier()


with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_each_rank, (folder,), nprocs=2, start_method="fork")
    seen = torch.load(f"{folder}/1")
right = [[[4.0]]]
print(f"right: {right}; seen: {seen}")
assert seen == right
