"""3-D max pooling also gives the gradient to any element within 1e-5 of the maximum."""

import tensorflow as tf

x = tf.reshape([1e-6, 2e-6], (1, 1, 1, 2, 1))
with tf.GradientTape() as tape:
    tape.watch(x)
    y = tf.nn.max_pool3d(x, (1, 1, 2), 1, "VALID")
right, seen = [0, 1], tape.gradient(y, x).numpy().ravel().tolist()
print("right", right, "seen", seen)
assert seen == right
