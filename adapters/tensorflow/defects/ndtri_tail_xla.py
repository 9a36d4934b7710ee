"""XLA computes ndtri from erfinv(2 * x - 1), which loses the digits of a small x."""

import tensorflow as tf

x = tf.constant([1e-7])
right, seen = tf.math.ndtri(x), tf.function(lambda x: tf.math.ndtri(x), jit_compile=True)(x)
print("right", right.numpy(), "seen", seen.numpy())
assert abs(seen / right - 1) < 1e-4
