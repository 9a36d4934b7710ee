"""With grad_req add, the backward of linalg.gemm does not add to the buffers."""

import mxnet as mx
import numpy as np

a, b, c = (mx.nd.full((2, 2), value) for value in (2, 3, 5))
for leaf in (a, b, c):
    leaf.attach_grad("add")
for _ in range(3):
    with mx.autograd.record():
        y = mx.nd.linalg.gemm(a, b, c)
    y.backward()
right, seen = [18, 12, 3], [leaf.grad.asnumpy()[0, 0] for leaf in (a, b, c)]
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
