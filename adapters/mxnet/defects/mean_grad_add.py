"""mean scales the whole gradient buffer after adding to it."""

from typing import Any

import numpy as np
from mxnet import autograd, nd


def gradient(function: Any, request: str, passes: int) -> Any:
    x = nd.array([1.0, 5.0])
    x.attach_grad(request)
    for _ in range(passes):
        with autograd.record():
            y = function(x)
        y.backward()
    return x.grad.asnumpy()


all_wrong = True
for name, function in {"mean": nd.mean}.items():
    right, seen = 2 * gradient(function, "write", 1), gradient(function, "add", 2)
    print(name, "right", right.tolist(), "seen", seen.tolist())
    all_wrong &= not np.allclose(seen, right)
assert not all_wrong
