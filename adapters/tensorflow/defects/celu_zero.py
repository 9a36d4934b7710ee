"""Keras's CELU has a slope of 2 at 0, where it is smooth."""

import keras
import numpy as np
import tensorflow as tf

x = tf.Variable(0.0, dtype="float32")
with tf.GradientTape() as tape:
    y = keras.ops.celu(x)
right, seen = 1, tape.gradient(y, x).numpy()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
