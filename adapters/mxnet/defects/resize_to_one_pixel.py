"""Without aligned corners, bilinear resizing to one pixel takes the corner and not the centre."""

import mxnet as mx
import numpy as np

image = mx.nd.arange(9).reshape(1, 1, 3, 3)
right, seen = 4, mx.nd.contrib.BilinearResize2D(image, height=1, width=1, align_corners=False).asnumpy().item()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
