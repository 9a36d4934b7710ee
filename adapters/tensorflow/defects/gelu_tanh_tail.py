"""The gradient of gelu's tanh form drops to 0 below -4.9, where the float32 tanh has saturated early."""

import tensorflow as tf


def slope(dtype):
    x = tf.constant([-4.9] * 16, dtype)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nn.gelu(x, approximate=True)
    return float(tape.gradient(y, x)[0])


right, seen = slope(tf.float64), slope(tf.float32)
print("right", right, "seen", seen)
assert abs(seen / right - 1) < 0.5
