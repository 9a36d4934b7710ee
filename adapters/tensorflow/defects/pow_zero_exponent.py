"""The gradient of x ** 0 is NaN at 0, where the function is constant."""

import numpy as np
import tensorflow as tf

x = tf.Variable(0.0, dtype="float32")
with tf.GradientTape() as tape:
    y = x**0.0
right, seen = 0, tape.gradient(y, x).numpy()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
