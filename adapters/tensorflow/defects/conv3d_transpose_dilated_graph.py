"""In a tf.function, the gradient of a dilated conv3d_transpose fails shape inference."""

import tensorflow as tf

x = tf.ones((1, 2, 2, 2, 1))


def compute(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nn.conv3d_transpose(x, tf.ones((2, 3, 2, 1, 1)), (1, 3, 6, 5, 1), 1, "VALID", dilations=(1, 2, 3))
    return tape.gradient(y, x)


error = None
try:
    tf.function(compute)(x)
except ValueError as raised:
    error = raised
assert "Negative dimension size" not in str(error), f"should give a gradient, and raises: {error}"
