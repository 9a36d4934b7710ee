"""Under any compiler that uses AOTAutograd, an LSTM on the CPU fails an assertion when its input needs no gradient."""

import torch

weights, zeros = list(torch.nn.LSTM(4, 3).parameters()), torch.zeros(1, 2, 3)


def f(x):
    return torch.lstm(x, (zeros, zeros), weights, True, 1, 0.0, True, False, False)[0]


error = None
try:
    torch.compile(f, backend="aot_eager", fullgraph=True)(torch.ones(3, 2, 4))
except AssertionError as raised:
    error = raised
assert error is None, f"should give what f gives, and raises: {error}"
