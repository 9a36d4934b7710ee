"""Keras's fmod passes no gradient to a dividend of 0, where its slope is 1."""

import keras
import numpy as np
import tensorflow as tf

x = tf.Variable(0.0, dtype="float32")
with tf.GradientTape() as tape:
    y = keras.ops.fmod(x, 3.0)
right, seen = 1, tape.gradient(y, x).numpy()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
