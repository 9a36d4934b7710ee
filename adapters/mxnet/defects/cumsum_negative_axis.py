"""cumsum uses a negative axis as an index into the shape."""

import mxnet as mx

mx.npx.set_np()
print("right [[1, 3]]")
error = None
try:
    print("seen", mx.np.cumsum(mx.np.array([[1.0, 2.0]]), axis=-1).asnumpy())
except mx.MXNetError as raised:
    error = raised
assert error is None, error
