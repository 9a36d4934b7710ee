"""Under XLA, argmax, argmin and top_k rank a NaN otherwise than eager mode does."""

import numpy as np
import tensorflow as tf

x = tf.constant([1.0, 2.0, np.nan])
right, seen = tf.argmax(x), tf.function(lambda x: tf.argmax(x), jit_compile=True)(x)
print("right", right.numpy(), "seen", seen.numpy())
assert right == seen
