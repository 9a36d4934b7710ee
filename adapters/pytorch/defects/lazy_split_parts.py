"""On the lazy device, a part of a split cannot be multiplied by another tensor of that device."""

import torch
import torch._lazy.ts_backend

torch._lazy.ts_backend.init()
part, factors = torch.ones(4).to("lazy").split(2)[0], torch.ones(2).to("lazy")
try:
    seen = str((part * factors).cpu().tolist())
except RuntimeError as error:
    seen = str(error)
print(f"right: [1.0, 1.0]; seen: {seen}")
assert "not a lazy tensor" not in seen
