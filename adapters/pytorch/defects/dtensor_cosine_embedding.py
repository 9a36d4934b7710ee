"""With sharded features, cosine_embedding_loss is wrong."""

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
    x, y = (distribute_tensor(torch.tensor([row]), mesh, [Shard(1)]) for row in ([3.0, 4], [4.0, 3]))
    seen = F.cosine_embedding_loss(x, y, distribute_tensor(torch.ones(1), mesh, [Replicate()])).full_tensor().item()
    torch.save(seen, f"{folder}/{rank}")
    dist.barrier()


with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_each_rank, (folder,), nprocs=2, start_method="fork")
    seen = torch.load(f"{folder}/1")
right = 1 - 24 / 25
print(f"right: {right}; seen: {seen}")
assert abs(seen - right) < 1e-5
