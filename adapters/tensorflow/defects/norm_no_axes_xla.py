"""Under XLA, the Euclidean norm over no axes keeps the signs."""

import numpy as np
import tensorflow as tf

x = tf.constant([-2.0])


def compute(x):
    return tf.math.reduce_euclidean_norm(x, [])


right, seen = compute(x).numpy(), tf.function(compute, jit_compile=True)(x).numpy()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
