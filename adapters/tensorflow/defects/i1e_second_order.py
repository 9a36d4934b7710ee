"""The second derivative of bessel_i1e loses its digits near 0, where its formula cancels."""

import tensorflow as tf


def second_derivative(x):
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = tf.math.bessel_i1e(x)
        slope = inner.gradient(y, x)
    return outer.gradient(slope, x).numpy()


x = tf.linspace(1e-5, 1e-4, 10)
right, seen = -1 + 15 * x.numpy() / 8, second_derivative(x)  # i1e(x) = x/2 - x^2/2 + 5x^3/16 - ...
print("right", right, "seen", seen)
assert abs(seen / right - 1).max() < 1e-4
