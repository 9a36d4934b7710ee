"""In float64, the vectorized erf is NaN, and not 1, once the square of its argument overflows."""

import numpy as np
import tensorflow as tf

seen = tf.math.erf(np.full(64, 1e200)).numpy()[0]
print("right", 1.0, "seen", seen)
assert seen == 1
