"""weighted_cross_entropy_with_logits has a wrong gradient at a logit of exactly 0."""

import tensorflow as tf

x = tf.Variable(0.0)
with tf.GradientTape() as tape:
    loss = tf.nn.weighted_cross_entropy_with_logits(1.0, x, 3.0)
seen = tape.gradient(loss, x).numpy().item()
print("right", -1.5, "seen", seen)
assert seen == -1.5
