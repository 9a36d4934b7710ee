"""The backward of a hybridized a + b fails an internal check when a needs no gradient."""

import mxnet as mx


class Sum(mx.gluon.HybridBlock):
    def hybrid_forward(self, _, a, b):
        return a + b


block = Sum()
block.hybridize(inline_limit=0)
a, b = mx.nd.ones(1), mx.nd.ones(1)
b.attach_grad()
with mx.autograd.record():
    y = block(a, b)
error = None
try:
    y.backward()
    mx.nd.waitall()
except mx.MXNetError as raised:
    error = raised
assert error is None, f"should give a gradient of 1, and raises: {error}"
