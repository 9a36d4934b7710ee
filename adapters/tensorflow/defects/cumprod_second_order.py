"""The second derivative of cumprod divides by a factor twice, and so loses its digits where that is small."""

import tensorflow as tf

x = tf.stack([tf.linspace(1e-6, 1e-5, 10), tf.fill([10], 0.7), tf.fill([10], 1.3)])
with tf.GradientTape() as outer:
    outer.watch(x)
    with tf.GradientTape() as inner:
        inner.watch(x)
        y = tf.math.cumprod(x)
    slope = inner.gradient(y, x)[0]
seen = outer.gradient(slope, x)[0].numpy()
print("right: zeros, since the products are linear in each factor; seen:", seen)
assert abs(seen).max() < 1e-3
