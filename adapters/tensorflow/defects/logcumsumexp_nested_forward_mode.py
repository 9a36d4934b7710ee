"""In a tf.function, forward mode over forward mode through cumulative_logsumexp gives NaN."""

import numpy as np
import tensorflow as tf


@tf.function
def second_derivative(x, direction):
    with tf.autodiff.ForwardAccumulator(x, direction) as outer:
        with tf.autodiff.ForwardAccumulator(x, direction) as inner:
            y = tf.math.cumulative_logsumexp(x)
        first = inner.jvp(y)
    return outer.jvp(first)


right, seen = [0.0, 1.0], second_derivative(tf.zeros(2), tf.constant([1.0, -1.0])).numpy()
print("right", right, "seen", seen)
assert np.allclose(seen, right, atol=1e-5)
