"""In a tf.function, nested accumulators fail inside TensorFlow on an operation that has no gradient, such as floor."""

import tensorflow as tf


def second_derivative(x):
    one = tf.ones_like(x)
    with tf.autodiff.ForwardAccumulator(x, one) as outer:
        with tf.autodiff.ForwardAccumulator(x, one) as inner:
            y = tf.floor(x) * x * x
        first = inner.jvp(y)
    return outer.jvp(first)


right = float(second_derivative(tf.constant(2.5)))
try:
    seen = float(tf.function(second_derivative, autograph=False)(tf.constant(2.5)))
except IndexError as error:
    seen = repr(error)
print("right", right, "seen", seen)
assert seen == right
