"""On a sharded batch, nll_loss with class weights averages the ranks' own weighted means."""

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
    scores = distribute_tensor(-torch.tensor([[1.0, 9], [9, 5]]), mesh, [Shard(0)])
    labels, weights = (
        distribute_tensor(x, mesh, [Replicate()]) for x in (torch.tensor([0, 1]), torch.tensor([1.0, 3]))
    )
    seen = F.nll_loss(scores, labels, weights).full_tensor().item()
    torch.save(seen, f"{folder}/{rank}")
    dist.barrier()


with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_each_rank, (folder,), nprocs=2, start_method="fork")
    seen = torch.load(f"{folder}/1")
right = (1 * 1 + 3 * 5) / (1 + 3)
print(f"right: {right}; seen: {seen}")
assert seen == right
