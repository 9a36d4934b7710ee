"""The backward of a DTensor's quantile along an axis raises."""

import os
import sys
import tempfile

import torch
import torch.distributed as dist
from torch.distributed.tensor import Shard, distribute_tensor
from torch.distributed.tensor.experimental import implicit_replication

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"


def on_each_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = dist.init_device_mesh("cpu", (2,))
    x = distribute_tensor(torch.ones(2, 3, 2, 4), mesh, [Shard(0)]).requires_grad_()
    with implicit_replication():
        try:
            seen = tuple(torch.autograd.grad(torch.quantile(x, 0.3, 1).full_tensor().sum(), x)[0].shape)
        except (RuntimeError, IndexError) as error:
            seen = str(error)
    torch.save(seen, f"{folder}/{rank}")
    dist.barrier()


with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_each_rank, (folder,), nprocs=2, start_method="fork")
    seen = torch.load(f"{folder}/1")
right = (2, 3, 2, 4)
print(f"right: {right}; seen: {seen}")
assert seen == right
