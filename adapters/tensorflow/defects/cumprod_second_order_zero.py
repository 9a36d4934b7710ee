"""The second derivative of cumprod is lost where two factors are 0."""

import tensorflow as tf

x = tf.Variable([0.0, 0.0])
with tf.GradientTape() as outer:
    with tf.GradientTape() as inner:
        product = tf.math.cumprod(x)[1]
    slopes = inner.gradient(product, x)
right, seen = [1.0, 1.0], outer.gradient(slopes, x).numpy().tolist()
print("right", right, "seen", seen)
assert seen == right
