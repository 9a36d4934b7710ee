"""XLA's atan2 is NaN where both arguments are subnormal."""

import numpy as np
import tensorflow as tf

x = tf.constant([1e-39])
right, seen = tf.atan2(x, x), tf.function(lambda x: tf.atan2(x, x), jit_compile=True)(x)
print("right", right.numpy(), "seen", seen.numpy())
assert not np.isnan(seen).any()
