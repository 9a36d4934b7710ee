"""After a forward pass, FSDP2's root keeps its gathered parameters, and a write to the shards does not reach them."""

import os
import sys

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
model = fully_shard(torch.nn.Linear(1, 1, bias=False), mesh=dist.init_device_mesh("cpu", (1,)))
shard = model.weight
with torch.no_grad():
    shard.fill_(3.0)
    model(torch.ones(1))
    shard.fill_(7.0)
    seen = model(torch.ones(1)).item()
print(f"right: 7.0; seen: {seen}")
assert seen == 7
