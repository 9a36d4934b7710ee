"""In bfloat16, atan2 is NaN where both arguments are subnormal."""

import numpy as np
import tensorflow as tf

x = tf.cast(np.full(24, 1e-39, np.float32), tf.bfloat16)
seen = np.float32(tf.atan2(x, x))
print("right: pi / 4, or 0 if they are flushed; seen", seen[0])
assert not np.isnan(seen).any()
