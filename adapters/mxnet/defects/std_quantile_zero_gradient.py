"""np.std and np.quantile record a gradient of 0, with no error."""

import mxnet as mx
import numpy as np

mx.npx.set_np()
all_zero = True
for function, right in ((mx.np.std, [-0.5, 0.5]), (lambda x: mx.np.quantile(x, 0.25), [0.75, 0.25])):
    x = mx.np.array([1.0, 5.0])
    x.attach_grad()
    with mx.autograd.record():
        y = function(x)
    y.backward()
    print("right", right, "seen", x.grad)
    all_zero &= not np.any(x.grad.asnumpy())
assert not all_zero
