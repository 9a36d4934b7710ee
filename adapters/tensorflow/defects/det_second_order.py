"""The second derivative of det loses its digits where two singular values are close, though det is a polynomial."""

import numpy as np
import tensorflow as tf

turn = np.array([[0.6, -0.8], [0.8, 0.6]])
a = tf.constant(turn @ np.diag([1, 1.0001]) @ turn, tf.float32)
with tf.GradientTape() as outer:
    outer.watch(a)
    with tf.GradientTape() as inner:
        inner.watch(a)
        y = tf.linalg.det(a)
    cofactors = inner.gradient(y, a)
right, seen = np.array([[4, -3], [-2, 1]]), outer.gradient(cofactors, a, tf.constant([[1.0, 2], [3, 4]])).numpy()
print("right", right.tolist(), "seen", seen.tolist())
assert abs(seen - right).max() < 2e-5
