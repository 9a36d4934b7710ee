"""On the lazy device, one training pass of batch norm updates its running mean zero times or several."""

import torch
import torch._lazy.ts_backend

torch._lazy.ts_backend.init()


def running_mean(device, read_output):
    mean, var = torch.tensor([0.0, 0.0]).to(device), torch.tensor([1.0, 1.0]).to(device)
    x = torch.tensor([[7.0, 1.0], [9.0, 2.0]]).to(device)
    y = torch.nn.functional.batch_norm(x, mean, var, training=True, momentum=0.5)
    if read_output:
        (y + 1).cpu()
        torch._lazy.mark_step()
    return mean.cpu()[0].item()


right, unread, read = running_mean("cpu", True), running_mean("lazy", False), running_mean("lazy", True)
print(f"right: {right}; seen: {unread} before the output is read, {read} after a read and mark_step")
assert (unread, read) == (right, right)
