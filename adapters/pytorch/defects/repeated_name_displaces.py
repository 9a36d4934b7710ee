"""add_module and register_parameter take a name that is in use, and silently drop what had it."""

import torch

model = torch.nn.Module()
for _ in range(2):
    model.add_module("fc", torch.nn.Linear(1, 1, bias=False))
    model.register_parameter("w", torch.nn.Parameter(torch.ones(1)))
seen = len(list(model.parameters()))
print(f"right: 4 parameters, or an error; seen: {seen}")
assert seen >= 4
