"""The gradient of gather_nd raises if the indices are one point of rank 1 that selects a slice."""

import tensorflow as tf

x = tf.Variable([[[1.0, 2.0, 3.0]]])
with tf.GradientTape() as tape:
    y = tf.gather_nd(tf.identity(x), [0, 0])
try:
    seen = tape.gradient(y, x).numpy().tolist()
except tf.errors.InvalidArgumentError as error:
    seen = error.message
right = [[[1.0, 1.0, 1.0]]]
print("right", right, "seen", seen)
assert seen == right
