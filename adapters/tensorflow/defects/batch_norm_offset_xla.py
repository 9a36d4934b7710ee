"""Under XLA, fused batch normalization takes a variance that cancels where the mean is far above the spread."""

import numpy as np
import tensorflow as tf

x = 3000 + tf.reshape(tf.linspace(-1.0, 1.0, 48), (2, 3, 8, 1))


def compute(x):
    return tf.reduce_max(tf.compat.v1.nn.fused_batch_norm(x, tf.ones(1), tf.zeros(1))[0])


right, seen = compute(x).numpy(), tf.function(compute, jit_compile=True)(x).numpy()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-2, atol=0)
