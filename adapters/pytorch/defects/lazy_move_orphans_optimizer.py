"""After Module.to("lazy"), an optimizer's step silently leaves the model as it is."""

import torch
import torch._lazy.ts_backend

torch._lazy.ts_backend.init()
model = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.constant_(model.weight, 3.0)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
model.to("lazy")
model(torch.ones(1, 1, device="lazy")).sum().backward()
optimizer.step()
seen = model.weight.item()
print(f"right: 2.0; seen: {seen}")
assert seen != 3
