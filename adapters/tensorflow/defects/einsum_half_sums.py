"""einsum of narrow matrices accumulates in the half type, and loses digits along thousands of elements."""

import numpy as np
import tensorflow as tf

x = tf.fill([2, 4096], tf.cast(0.3, tf.float16))
right, seen = 4096 * float(x[0, 0]) ** 2, np.float64(tf.einsum("ij,kj->ik", x, x))
print("right", right, "seen", seen[0, 0])
assert abs(seen / right - 1).max() < 0.002
