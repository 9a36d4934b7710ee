"""tf.pad passes no gradient to its constant value."""

import tensorflow as tf

x = tf.Variable(0.5, dtype="float32")
with tf.GradientTape() as tape:
    y = tf.pad(tf.ones(2), [[2, 3]], constant_values=x)
seen = tape.gradient(y, x)
print("right 5 seen", seen)
assert seen is not None
