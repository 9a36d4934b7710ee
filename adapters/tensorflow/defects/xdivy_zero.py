"""xdivy passes no gradient to a numerator of 0, where its slope is 1 / y."""

import numpy as np
import tensorflow as tf

x = tf.Variable(0.0, dtype="float32")
with tf.GradientTape() as tape:
    y = tf.math.xdivy(x, 5.0)
right, seen = 0.2, tape.gradient(y, x).numpy()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
