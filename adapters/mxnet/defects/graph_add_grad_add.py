"""In a hybridized block or a bound symbol, a + b does not accumulate its gradients rightly under grad_req add."""

import mxnet as mx
import numpy as np

block = mx.gluon.SymbolBlock(mx.sym.var("a") + mx.sym.var("b"), [mx.sym.var("a"), mx.sym.var("b")])
block.hybridize(inline_limit=0)
a, b = mx.nd.ones(1), mx.nd.ones(1)
a.attach_grad("add")
b.attach_grad("add")
for _ in range(3):
    with mx.autograd.record():
        y = block(a, b)
    y.backward()
right, seen = [3, 3], [a.grad.asscalar(), b.grad.asscalar()]
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
