"""After a forward pass of an FSDP2 model, set_model_state_dict raises on a full state dict."""

import os
import sys
import tempfile

import torch
import torch.distributed as dist
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from torch.distributed.fsdp import fully_shard

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"


def on_each_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    mesh = dist.init_device_mesh("cpu", (2,))
    model = fully_shard(torch.nn.Linear(1, 2, bias=False), mesh=mesh)
    model(torch.ones(1))
    try:
        set_model_state_dict(model, {"weight": torch.ones(2, 1)}, options=StateDictOptions(full_state_dict=True))
        seen = model(torch.ones(1)).tolist()
    except RuntimeError as error:
        seen = str(error)
    torch.save(seen, f"{folder}/{rank}")
    dist.barrier()


with tempfile.TemporaryDirectory() as folder:
    torch.multiprocessing.start_processes(on_each_rank, (folder,), nprocs=2, start_method="fork")
    seen = torch.load(f"{folder}/1")
right = [1.0, 1.0]
print(f"right: {right}; seen: {seen}")
assert seen == right
