"""On the lazy device, an LSTM raises that one of its own tensors is not a lazy tensor."""

import torch
import torch._lazy.ts_backend

torch._lazy.ts_backend.init()
lstm, x = torch.nn.LSTM(4, 5, bias=False), torch.ones(6, 2, 4)
print("right:", lstm(x)[0].sum().item())
error = None
try:
    y = lstm.to("lazy")(x.to("lazy"))[0].sum()
    y.backward()
    print("seen:", y.item())
except RuntimeError as raised:
    error = raised
assert "not a lazy tensor" not in str(error), error
