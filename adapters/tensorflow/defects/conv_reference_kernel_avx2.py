"""With oneDNN on a CPU that has only AVX2, a convolution takes far longer than its gradient, which is as much work.

ONEDNN_VERBOSE=1 names the kernel, ref:any. TensorFlow turns oneDNN on there only with TF_ENABLE_ONEDNN_OPTS=1.
"""

import timeit

import tensorflow as tf

x, w = tf.ones((1, 16, 16, 64)), tf.ones((3, 3, 64, 64))
forward = min(timeit.repeat(lambda: tf.nn.conv2d(x, w, 1, "SAME"), number=1, repeat=2))
backward = min(timeit.repeat(lambda: tf.nn.conv2d_transpose(x, w, x.shape, 1, "SAME"), number=1, repeat=2))
print(f"forward {forward:.4f} s, backward {backward:.4f} s")
assert forward < 20 * backward
