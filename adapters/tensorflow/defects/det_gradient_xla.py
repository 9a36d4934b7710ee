"""Under XLA, the gradient of a determinant has few correct digits, and is NaN in float16."""

import numpy as np
import tensorflow as tf

x = tf.constant([[2, 1, 0.3], [-1, 3, 0.7], [0.5, 0.2, 1.5]], "float64")


def compute(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.linalg.det(x)
    return tape.gradient(y, x)


right, seen = compute(x).numpy(), tf.function(compute, jit_compile=True)(x).numpy()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-12, atol=0)
