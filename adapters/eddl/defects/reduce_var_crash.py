"""ReduceVar's backward pass segfaults."""

import signal
import subprocess
import sys

PROGRAM = """
from pyeddl import eddl
from pyeddl.tensor import Tensor

x = eddl.Input([2, 4])
net = eddl.Model([x], [eddl.ReduceVar(x, [1])])
eddl.build(net, eddl.sgd(), ["mse"], ["mse"], eddl.CS_CPU(1))
eddl.forward(net, [Tensor.randn([3, 2, 4])])
print("forward done", flush=True)
eddl.backward(net, [Tensor.zeros([3, 2])])
"""
done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
print("right exit status 0, seen", done.returncode)
assert done.returncode != -signal.SIGSEGV or "forward done" not in done.stdout
