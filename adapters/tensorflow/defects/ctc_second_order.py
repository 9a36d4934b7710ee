"""The second derivative of ctc_loss with dense labels is NaN."""

import tensorflow as tf

x = tf.Variable(tf.zeros((2, 1, 2)))
with tf.GradientTape() as outer:
    with tf.GradientTape() as inner:
        loss = tf.nn.ctc_loss(tf.constant([[1]]), x, [1], [2])
    slope = inner.gradient(loss, x)[0, 0, 0]
seen = outer.gradient(slope, x)
print("right", 1 / 4 - 2 / 9, "seen", seen.numpy()[0, 0, 0])
assert not tf.math.is_nan(seen[0, 0, 0])
