"""The second derivative of bessel_i1 loses its digits near 0, where its formula cancels."""

import tensorflow as tf

x = tf.linspace(1e-4, 1e-3, 10)
with tf.GradientTape() as outer:
    outer.watch(x)
    with tf.GradientTape() as inner:
        inner.watch(x)
        y = tf.math.bessel_i1(x)
    slope = inner.gradient(y, x)
right, seen = 3 * x.numpy() / 8, outer.gradient(slope, x).numpy()
print("right", right, "seen", seen)
assert abs(seen / right - 1).max() < 1e-2
