"""Under XLA, extract_patches multiplies by zeros, so a NaN or an infinity spreads to the rest of its patch."""

import numpy as np
import tensorflow as tf

x = tf.reshape([1.0, np.inf], (1, 1, 2, 1))
window = [1, 1, 2, 1], [1] * 4, [1] * 4, "VALID"
right = tf.image.extract_patches(x, *window)
seen = tf.function(lambda x: tf.image.extract_patches(x, *window), jit_compile=True)(x)
print("right", right.numpy(), "seen", seen.numpy())
assert not np.isnan(seen).any()
