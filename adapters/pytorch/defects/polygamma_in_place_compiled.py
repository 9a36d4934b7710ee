"""polygamma_ cannot be compiled: functionalization takes it for a custom operator."""

import torch

try:
    torch.compile(lambda x: x.polygamma_(1), backend="aot_eager", fullgraph=True)(torch.ones(2))
    error = None
except torch._dynamo.exc.BackendCompilerFailed as raised:
    error = raised
print(error)
assert error is None
