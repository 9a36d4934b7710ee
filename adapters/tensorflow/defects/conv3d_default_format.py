"""In eager mode the gradient of a 3-D tf.nn.convolution raises unless data_format is given."""

import tensorflow as tf

x = tf.Variable(tf.ones((2, 3, 4, 5, 2)), dtype="float32")
with tf.GradientTape() as tape:
    y = tf.nn.convolution(x, tf.ones((2, 2, 2, 2, 3)))
error = None
try:
    tape.gradient(y, x)
except AttributeError as raised:
    error = raised
assert error is None, f"should give a gradient, and raises: {error}"
