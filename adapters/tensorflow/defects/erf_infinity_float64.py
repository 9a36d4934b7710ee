"""In float64, erf is NaN, and not 1, at infinity."""

import numpy as np
import tensorflow as tf

seen = tf.math.erf(np.full(24, np.inf)).numpy()
print("right", 1, "seen", seen[0])
assert (seen == 1).all()
