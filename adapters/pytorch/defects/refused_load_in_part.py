"""A load_state_dict that raises has already overwritten the weights that it found no fault with."""

import contextlib

import torch

model = torch.nn.Linear(1, 1)
torch.nn.init.constant_(model.weight, 3.0)
with contextlib.suppress(RuntimeError):
    model.load_state_dict({"weight": torch.full((1, 1), 7.0), "bias": torch.zeros(2)})
    raise SystemExit("it was not refused")
seen = model.weight.item()
print(f"right: 3.0; seen: {seen}")
assert seen != 7
