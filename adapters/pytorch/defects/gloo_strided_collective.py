"""Over gloo, a collective takes a strided tensor's memory as if it were contiguous."""

import os
import sys
import tempfile

import torch
import torch.distributed as dist

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"


def on_each_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    column = torch.tensor([[1.0, 0], [2, 0]])[:, 0]
    dist.all_reduce(column)
    seen = column.tolist()
    torch.save(seen, f"{folder}/{rank}")
    dist.barrier()


with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_each_rank, (folder,), nprocs=2, start_method="fork")
    seen = torch.load(f"{folder}/1")
right = [2.0, 4.0]
print(f"right: {right}; seen: {seen}")
assert seen == right
