"""The backward of group_norm raises on a batch that is sharded evenly."""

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
    x = distribute_tensor(torch.arange(8.0).reshape(2, 2, 2), mesh, [Shard(0)]).requires_grad_()
    scale, bias = (distribute_tensor(torch.ones(2), mesh, [Replicate()]).requires_grad_() for _ in range(2))
    out = F.group_norm(x, 1, scale, bias).full_tensor()
    try:
        seen = tuple(torch.autograd.grad(out.sum(), [x, scale, bias])[0].shape)
    except (RuntimeError, IndexError) as error:
        seen = str(error)
    torch.save(seen, f"{folder}/{rank}")
    dist.barrier()


with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_each_rank, (folder,), nprocs=2, start_method="fork")
    seen = torch.load(f"{folder}/1")
right = (2, 2, 2)
print(f"right: {right}; seen: {seen}")
assert seen == right
