"""With grad_req add, the backward of clip overwrites the buffer."""

import mxnet as mx
import numpy as np

x = mx.nd.array([0.5])
x.attach_grad("add")
for _ in range(3):
    with mx.autograd.record():
        y = mx.nd.clip(x, 0, 1)
    y.backward()
right, seen = 3, x.grad.asscalar()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
