"""Keras's dot_product_attention raises when all query heads share one key head."""

import keras
import tensorflow as tf

query, key = tf.ones((1, 1, 2, 1)), tf.ones((1, 1, 1, 1))
error = None
try:
    keras.ops.dot_product_attention(query, key, key)
except tf.errors.InvalidArgumentError as raised:
    error = raised
assert error is None, f"should give ones, and raises: {error}"
