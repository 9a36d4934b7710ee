"""With oneDNN in bfloat16, a 3-D convolution's filter gradient holds unwritten memory if the kernel is deeper than
the input.
"""

import numpy as np
import tensorflow as tf


def filter_gradient(dtype):
    x, grad_out = tf.ones((2, 2, 1, 1, 2), dtype), tf.ones((2, 2, 1, 1, 3), dtype)
    options = {"filter_sizes": (3, 1, 1, 2, 3), "strides": [1] * 5, "padding": "SAME"}
    return tf.cast(tf.raw_ops.Conv3DBackpropFilterV2(input=x, out_backprop=grad_out, **options), tf.float32).numpy()


right, seen = filter_gradient(tf.float32), [filter_gradient(tf.bfloat16) for _ in range(5)]
print("right", right[:, 0, 0, 0, 0], "seen", [each[:, 0, 0, 0, 0] for each in seen])
assert all(np.array_equal(each, right) for each in seen)
