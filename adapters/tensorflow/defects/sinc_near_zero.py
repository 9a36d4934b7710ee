"""The gradient of Keras's sinc is NaN at 0, and loses its digits near it."""

import math

import keras
import numpy as np
import tensorflow as tf

x = tf.Variable([0.0, 1e-05], dtype="float32")
with tf.GradientTape() as tape:
    y = keras.ops.sinc(x)
right, seen = [0, -(math.pi**2) / 3 * 1e-5], tape.gradient(y, x).numpy()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-1, atol=0)
