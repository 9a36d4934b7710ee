"""Keras's log_cosh of equal float64 values is not 0."""

import keras
import tensorflow as tf

x = tf.zeros((1, 1), tf.float64)
seen = keras.losses.log_cosh(x, x).numpy().item()
print("right", 0.0, "seen", seen)
assert abs(seen) < 1e-14
