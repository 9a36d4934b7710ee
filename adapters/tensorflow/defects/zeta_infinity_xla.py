"""XLA's zeta and polygamma are NaN, and not 0, at infinity."""

import numpy as np
import tensorflow as tf

x = tf.constant([np.inf])
right, seen = tf.math.zeta(2.0, x), tf.function(lambda x: tf.math.zeta(2.0, x), jit_compile=True)(x)
print("right", right.numpy(), "seen", seen.numpy())
assert seen == 0
