"""XLA's maximum, minimum, reduce_max and reduce_min drop a NaN that eager mode keeps."""

import numpy as np
import tensorflow as tf

x = tf.constant([1.0, np.nan, 3.0])
right, seen = tf.reduce_max(x), tf.function(lambda x: tf.reduce_max(x), jit_compile=True)(x)
print("right", right.numpy(), "seen", seen.numpy())
assert np.isnan(seen)
