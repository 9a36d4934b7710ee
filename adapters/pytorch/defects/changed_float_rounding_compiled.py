"""Once a Python float has changed between calls, Dynamo fails an assertion where its symbolic arithmetic rounds
otherwise than Python's.
"""

import torch
import torch.nn.functional as F


def f(x, eps):
    return F.batch_norm(x, None, None, training=True, momentum=1 - (eps + 0.89999), eps=eps)


compiled = torch.compile(f, backend="aot_eager", fullgraph=True)
try:
    for eps in (0.50001, 1e-05):
        compiled(torch.ones(1, 1, 1, 2), eps)
    error = None
except torch._dynamo.exc.TorchRuntimeError as raised:
    error = raised
print(error)
assert error is None
