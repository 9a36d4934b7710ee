"""With oneDNN, gelu leaves an `out` that is not contiguous as it was."""

import torch
import torch.nn.functional as F

x, memory = torch.tensor([1.0, 2.0, 3.0]), torch.zeros(6)
F.gelu(x, out=memory[::2])
print("right", F.gelu(x), "seen", memory[::2])
assert torch.allclose(memory[::2], F.gelu(x))
