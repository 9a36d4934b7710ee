"""On a CPU without bfloat16 instructions an LSTM raises under autocast, although it runs on bfloat16 tensors."""

import torch

lstm, x = torch.nn.LSTM(4, 3).bfloat16(), torch.ones(3, 2, 4)
print("right", lstm(x.bfloat16())[0][-1].tolist())
error = None
try:
    with torch.autocast("cpu", torch.bfloat16):
        lstm.float()(x)
except RuntimeError as raised:
    error = raised
assert error is None, f"raises: {error}"
