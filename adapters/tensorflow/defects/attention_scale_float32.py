"""Keras's dot_product_attention rounds its scale to float32 for float64 inputs."""

import math

import keras
import tensorflow as tf

x = tf.constant([1, 0], tf.float64, (1, 2, 1, 1))
right, seen = 1 / (1 + math.exp(-0.3)), keras.ops.dot_product_attention(x, x, x, scale=0.3).numpy().flat[0]
print("right", right, "seen", seen)
assert abs(seen - right) < 1e-13
