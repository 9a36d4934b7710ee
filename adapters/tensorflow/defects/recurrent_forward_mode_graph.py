"""In a tf.function, forward mode through a recurrent layer ends in an internal error, though eager mode works."""

import keras
import tensorflow as tf

layer = keras.layers.SimpleRNN(3, return_sequences=True)
x = tf.ones((2, 3, 4))


def slope(x):
    with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
        y = layer(x)
    return accumulator.jvp(y)


print("right, as in eager mode: a tangent of shape", slope(x).shape)
error = None
try:
    tf.function(slope)(x)
except TypeError as raised:
    error = raised
assert "variant" not in str(error), error
