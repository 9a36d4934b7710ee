"""tf.experimental.numpy's logaddexp and hypot have wrong gradients where their inputs are equal, at a smooth point."""

import tensorflow as tf

x = tf.ones(1)
with tf.GradientTape(persistent=True) as tape:
    tape.watch(x)
    results = [tf.experimental.numpy.logaddexp(x, tf.ones(1)), tf.experimental.numpy.hypot(x, tf.ones(1))]
gradients = [round(float(tape.gradient(y, x)[0]), 3) for y in results]
assert gradients == [0.5, 0.707], f"should be [0.5, 0.707], and are {gradients}"
