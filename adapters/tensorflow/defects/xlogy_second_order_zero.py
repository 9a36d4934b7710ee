"""The mixed second derivative of xlogy and xlog1py is 0 at x = 0, since their gradient for y is an xdivy."""

import tensorflow as tf

x, y = tf.Variable(0.0), tf.Variable(2.0)
with tf.GradientTape() as outer:
    with tf.GradientTape() as inner:
        value = tf.math.xlogy(x, y)
    slope = inner.gradient(value, y)
right, seen = 0.5, float(outer.gradient(slope, x))
print("right", right, "seen", seen)
assert seen == right
