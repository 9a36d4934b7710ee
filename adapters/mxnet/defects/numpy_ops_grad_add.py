"""Some NumPy operators write their gradient where they are asked to add it."""

from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd

mx.npx.set_np()


def gradient(function: Any, request: str, passes: int) -> Any:
    x = mx.np.array([[1.0, 5.0], [2.0, 3.0]])
    x.attach_grad(request)
    for _ in range(passes):
        with autograd.record():
            y = function(x)
        y.backward()
    return x.grad.asnumpy()


all_wrong = True
for name, function in {
    "cumsum": lambda x: mx.np.cumsum(x, 0),
    "trace": mx.np.trace,
    "solve": lambda x: mx.np.linalg.solve(x, mx.np.eye(2)),
}.items():
    right, seen = 2 * gradient(function, "write", 1), gradient(function, "add", 2)
    print(name, "right", right.tolist(), "seen", seen.tolist())
    all_wrong &= not np.allclose(seen, right)
assert not all_wrong
