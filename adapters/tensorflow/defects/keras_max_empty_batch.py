"""keras.ops.max raises on an empty batch, although the axis that it reduces has elements."""

import keras
import tensorflow as tf

error = None
try:
    keras.ops.max(tf.zeros((0, 3)), axis=1)
except tf.errors.InvalidArgumentError as raised:
    error = raised
assert error is None, f"should give an empty vector, as NumPy does, and raises: {error}"
