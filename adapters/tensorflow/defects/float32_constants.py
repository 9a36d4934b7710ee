"""In float64, GELU's constants and leaky ReLU's slope are rounded to float32."""

import math

import numpy as np
import tensorflow as tf

x = tf.constant(-0.7, "float64")
right = np.array([-0.35 * math.erfc(0.7 / math.sqrt(2)), -0.07])
seen = np.array([tf.nn.gelu(x), tf.nn.leaky_relu(x, 0.1)])
print("right", right.tolist(), "seen", seen.tolist())
assert np.isclose(seen, right, rtol=1e-12, atol=0).any()
