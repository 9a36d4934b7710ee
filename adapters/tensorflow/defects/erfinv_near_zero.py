"""erfinv adds 1 to its argument, and so loses its digits near 0."""

import math

import numpy as np
import tensorflow as tf

right, seen = math.sqrt(math.pi) / 2 * 1e-17, tf.math.erfinv(tf.constant(1e-17, "float64")).numpy()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-1, atol=0)
