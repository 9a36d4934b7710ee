"""Bicubic resizing rounds positions to 1/1024 of a pixel, and so has three correct digits."""

import numpy as np
import tensorflow as tf

# Keys's kernel reproduces a straight line exactly.
line = tf.reshape(tf.range(-3.0, 4.0), (1, 1, 7, 1))
right, seen = (7 + 0.5) * 7 / 13 - 3.5, tf.image.resize(line, (1, 13), "bicubic")[0, 0, 7, 0].numpy()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-5, atol=0)
