"""The logits' gradient in softmax_cross_entropy_with_logits has a zero derivative with respect to the labels."""

import tensorflow as tf

x, p = tf.Variable([[0.0, 0.0]]), tf.Variable(0.25)
with tf.GradientTape() as outer:
    with tf.GradientTape() as inner:
        loss = tf.nn.softmax_cross_entropy_with_logits([[p, 1 - p]], x)
    slope = inner.gradient(loss, x)[0, 0]  # 0.5 - p
seen = outer.gradient(slope, p).numpy().item()
print("right", -1.0, "seen", seen)
assert seen == -1
