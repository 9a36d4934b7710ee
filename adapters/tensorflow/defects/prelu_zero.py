"""Keras's PReLU has a slope of 0 at 0, which is not between its slopes on either side."""

import keras
import tensorflow as tf

layer = keras.layers.PReLU(keras.initializers.Constant(0.25))
x = tf.Variable([[0.0]], dtype="float32")
with tf.GradientTape() as tape:
    y = layer(x)
seen = tape.gradient(y, x).numpy().item()
print("right: from 0.25 to 1; seen", seen)
assert 0.25 <= seen <= 1
