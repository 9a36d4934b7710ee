"""In a tf.function, the gradient of a dilated conv3d_transpose fails shape inference."""

import sys

import tensorflow as tf

x = tf.ones((1, 2, 2, 2, 1))


def compute(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nn.conv3d_transpose(x, tf.ones((2, 3, 2, 1, 1)), (1, 3, 6, 5, 1), 1, "VALID", dilations=(1, 2, 3))
    return tape.gradient(y, x)


try:
    tf.function(compute)(x)
except ValueError as error:
    print("right: a gradient; seen:", str(error)[-400:])
    sys.exit(int("Negative dimension size" not in str(error)))
sys.exit(1)
