"""In forward mode, resizing an image silently gives no tangent."""

import tensorflow as tf

x = tf.ones((1, 2, 2, 1))
with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
    y = tf.image.resize(x, (3, 3))
seen = accumulator.jvp(y)
print("right: ones; seen", seen)
assert seen is not None
