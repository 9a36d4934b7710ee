"""In a tf.function, the second derivative of ctc_loss with dense labels ends in an internal error."""

import tensorflow as tf


@tf.function(autograph=False)
def second(x):
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            loss = tf.nn.ctc_loss(tf.constant([[1]]), x, [1], [2])
        slope = inner.gradient(loss, x)
    return outer.gradient(slope, x)


error = None
try:
    second(tf.zeros((2, 1, 2)))
except tf.errors.NotFoundError as raised:
    error = raised
assert error is None, f"should give a gradient, and raises: {error}"
