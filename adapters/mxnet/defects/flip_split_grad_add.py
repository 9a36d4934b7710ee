"""flip and split_v2 write their gradient where they are asked to add it."""

import mxnet as mx
from mxnet import autograd

all_wrong = True
for name, function in {"flip": lambda x: mx.nd.flip(x, 0), "split_v2": lambda x: mx.nd.split_v2(x, (1,))}.items():
    x = mx.nd.ones(3)
    x.attach_grad("add")
    for _ in range(2):
        with autograd.record():
            y = function(x)
        autograd.backward(y)
    right, seen = [2.0] * 3, x.grad.asnumpy().tolist()
    print(name, "right", right, "seen", seen)
    all_wrong &= seen != right
assert not all_wrong
