"""In a tf.function, searchsorted raises for values that were flattened from an empty matrix."""

import tensorflow as tf


def f(boundaries, x):
    return tf.searchsorted(boundaries, tf.reshape(x, [-1]))


arguments = tf.constant([1.0, 2.0]), tf.zeros((0, 3))
print("eager:", f(*arguments))
try:
    tf.function(f)(*arguments)
    error = None
except tf.errors.InvalidArgumentError as raised:
    error = raised.message[-120:]
print("graph:", error)
assert error is None
