"""With oneDNN, the convolution of an empty batch has the input's shape."""

import numpy as np
import tensorflow as tf

right, seen = (0, 4, 5, 3), tuple(tf.nn.conv2d(tf.ones((0, 4, 5, 2)), tf.ones((3, 3, 2, 3)), 1, "SAME").shape)
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
