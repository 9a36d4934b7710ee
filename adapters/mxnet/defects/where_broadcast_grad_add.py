"""Under grad_req add, numpy.where gives a wrong gradient to an operand that it broadcasts."""

import mxnet as mx
import numpy as np

# It adds in whatever the scratch memory holds, so an earlier operator first leaves something there.
mx.nd.sort(mx.nd.arange(1, 1001)).wait_to_read()
filling = mx.np.ones(1)
filling.attach_grad("add")
for _ in range(3):
    with mx.autograd.record():
        y = mx.np.where(mx.np.array([1, 0, 0]), mx.np.ones(3), filling)
    y.backward()
right, seen = 6, filling.grad.item()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
