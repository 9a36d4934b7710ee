"""tf.experimental.numpy takes bfloat16 for no floating-point type, and computes in float64 instead."""

import tensorflow as tf

y = tf.experimental.numpy.log2(tf.ones(1, tf.bfloat16))
assert y.dtype == tf.bfloat16, f"should be bfloat16, and is {y.dtype.name}"
