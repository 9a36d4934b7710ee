"""Under XLA, the gradient of an empty strided slice is longer than the input."""

import numpy as np
import tensorflow as tf

x = tf.ones((3, 7))


def compute(x, cotangent):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x[:, 9:99:2]
    return tape.gradient(y, x, cotangent)


right, seen = x.shape, tf.function(compute, jit_compile=True)(x, tf.ones((3, 0))).shape
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
