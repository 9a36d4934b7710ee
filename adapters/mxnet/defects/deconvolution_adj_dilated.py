"""Without MKLDNN, a dilated deconvolution with `adj` gives wrong values."""

import mxnet as mx
import numpy as np


def deconvolve(dtype):
    x, w = mx.nd.array([[[1, 2], [3, 4]]], dtype=dtype), mx.nd.array([[[1, 10, 100]], [[2, 20, 200]]], dtype=dtype)
    return mx.nd.Deconvolution(x, w, kernel=(3,), stride=(3,), pad=(1,), dilate=(2,), adj=(2,), num_filter=1).asnumpy()


right, seen = [0, 70, 10, 700, 100, 0, 1000, 0], deconvolve("float64").ravel()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
