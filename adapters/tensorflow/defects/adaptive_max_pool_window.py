"""Keras's adaptive max pooling to a size of 1 uses a window one wider than the input, and raises or reads beyond it."""

import keras
import tensorflow as tf

error = None
try:
    keras.ops.adaptive_max_pool(tf.ones((1, 5, 6, 1)), (1, 1), "channels_last")
except tf.errors.InvalidArgumentError as raised:
    error = raised
assert error is None, f"should give 1, and raises: {error}"
