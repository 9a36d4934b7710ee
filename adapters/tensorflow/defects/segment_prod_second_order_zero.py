"""The second derivative of unsorted_segment_prod is NaN where a factor is 0."""

import tensorflow as tf

x = tf.Variable([0.0, 2.0])
with tf.GradientTape() as outer:
    with tf.GradientTape() as inner:
        product = tf.math.unsorted_segment_prod(x, [0, 0], 1)
    slopes = inner.gradient(product, x)
right, seen = [1.0, 1.0], tf.convert_to_tensor(outer.gradient(slopes, x)).numpy().tolist()
print("right", right, "seen", seen)
assert seen == right
