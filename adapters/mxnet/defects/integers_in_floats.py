"""square computes integers in float32, and abs and the remainder in float64."""

import mxnet as mx
import numpy as np

small, large = (mx.nd.array(np.array([value]), dtype="int64") for value in (4097, 2**53 + 1))
seen = [int(each.asnumpy()[0]) for each in (mx.nd.square(small), mx.nd.abs(large), mx.nd.broadcast_mod(large, small))]
right = [4097**2, 2**53 + 1, (2**53 + 1) % 4097]
print("right", right, "seen", seen)
assert any(one == other for one, other in zip(seen, right))
