"""The second derivative of tf.experimental.numpy.hypot is 0 at an operand of 0, where the function is smooth."""

import tensorflow as tf

x = tf.Variable(0.0)
with tf.GradientTape() as outer:
    with tf.GradientTape() as inner:
        length = tf.experimental.numpy.hypot(x, tf.constant(2.0))
    slope = inner.gradient(length, x)
right, seen = 0.5, float(outer.gradient(slope, x))
print("right", right, "seen", seen)
assert abs(seen - right) < 1e-4
