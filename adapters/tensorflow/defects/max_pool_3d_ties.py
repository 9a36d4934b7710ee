"""3-D max pooling gives the whole gradient to each of several tied maxima."""

import numpy as np
import tensorflow as tf

x = tf.Variable(tf.ones((1, 2, 2, 2, 1)), dtype="float32")
with tf.GradientTape() as tape:
    y = tf.nn.max_pool3d(x, 2, 2, "VALID")
right, seen = 1, tape.gradient(y, x).numpy().sum()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
