"""Module.to("lazy") turns a weight that two layers share into two weights."""

import torch
import torch._lazy.ts_backend

torch._lazy.ts_backend.init()
model = torch.nn.Sequential(torch.nn.Linear(1, 1, bias=False), torch.nn.Linear(1, 1, bias=False))
model[1].weight = model[0].weight
model.to("lazy")
seen = len(list(model.parameters()))
print(f"right: 1 parameter; seen: {seen}")
assert seen != 2
