"""Reading a new Adam's state with get_optimizer_state_dict counts as a step, and so changes the first real one."""

import torch
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict

layer = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.zeros_(layer.weight)
adam = torch.optim.Adam(layer.parameters(), lr=1.0)
get_optimizer_state_dict(layer, adam)
layer(torch.ones(1)).backward()
adam.step()
seen = layer.weight.item()
print(f"right: -1.0; seen: {seen}")
assert abs(seen + 1) < 1e-5
