"""The backward of group_norm ends in a segmentation fault for a channels-last input that needs no gradient."""

import subprocess
import sys

PROGRAM = """
import torch
x = torch.randn(2, 4, 3, 4).to(memory_format=torch.channels_last)
y = torch.nn.GroupNorm(2, 4)(x)
y.backward(torch.ones_like(y))
"""
status = subprocess.run([sys.executable, "-c", PROGRAM]).returncode
print("right: exit status 0; seen", status)
assert status >= 0
