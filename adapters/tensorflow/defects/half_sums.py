"""On the CPU, many kernels accumulate a half type in that type, and are off by percents along thousands of elements."""

import tensorflow as tf

seen = float(tf.cumsum(tf.ones(4096, tf.float16))[-1])
print("right", 4096, "seen", seen)
assert seen == 4096
