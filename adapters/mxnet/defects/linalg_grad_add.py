"""Some linalg operators lose their gradient when they are asked to add it."""

from typing import Any

import numpy as np
from mxnet import autograd, nd


def gradient(function: Any, request: str) -> Any:
    a, b = nd.array([[1.0, 0.0], [2.0, 3.0]]), nd.eye(2)
    a.attach_grad(request)
    b.attach_grad(request)
    with autograd.record():
        y = function(a, b)
    y.backward()
    return a.grad.asnumpy()


all_wrong = True
for name, function in {"inverse": lambda a, b: nd.linalg.inverse(a), "trsm": nd.linalg.trsm}.items():
    right, seen = gradient(function, "write"), gradient(function, "add")
    print(name, "right", right.tolist(), "seen", seen.tolist())
    all_wrong &= not np.allclose(seen, right)
assert not all_wrong
