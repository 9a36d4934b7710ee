"""Once a Python float has changed between calls, Inductor fails to compile a power with that exponent, if the float
has another use too.
"""

import torch

f = torch.compile(lambda x, exponent: x**exponent / exponent, fullgraph=True)
try:
    for exponent in (3.25, 3.0):
        f(torch.ones(1, 1, requires_grad=True), exponent).backward(torch.ones(1, 1))
    error = None
except torch._inductor.exc.InductorError as raised:
    error = str(raised).splitlines()[0]
print(error)
assert error is None
