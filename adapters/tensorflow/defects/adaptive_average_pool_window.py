"""Keras's adaptive average pooling to a size of 1 raises in a tf.function, though it works in eager mode."""

import keras
import tensorflow as tf


def pool(x):
    return keras.ops.adaptive_average_pool(x, (1, 1), "channels_last")


x = tf.ones((1, 5, 6, 2))
print("right, as in eager mode:", pool(x).numpy().ravel())
error = None
try:
    tf.function(pool)(x)
except ValueError as raised:
    error = raised
assert "Negative dimension size" not in str(error), error
