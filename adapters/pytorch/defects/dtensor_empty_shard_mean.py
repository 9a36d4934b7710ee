"""With an empty shard, the mean of a binary cross-entropy is NaN."""

import os
import sys
import tempfile

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.distributed.tensor import Shard, distribute_tensor

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"


def on_each_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=3)
    mesh = dist.init_device_mesh("cpu", (3,))
    x, target = (distribute_tensor(torch.zeros(4), mesh, [Shard(0)]) for _ in range(2))
    seen = F.binary_cross_entropy_with_logits(x, target).full_tensor().item()
    torch.save(seen, f"{folder}/{rank}")
    dist.barrier()


with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_each_rank, (folder,), nprocs=3, start_method="fork")
    seen = torch.load(f"{folder}/2")
right = F.binary_cross_entropy_with_logits(torch.zeros(4), torch.zeros(4)).item()
print(f"right: {right}; seen: {seen}")
assert abs(seen - right) < 1e-5
