"""With oneDNN, the gradient of max pooling over an empty batch aborts the process in a tf.function."""

import os
import signal

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"

import tensorflow as tf


@tf.function
def compute(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nn.max_pool2d(x, 2, 2, "VALID")
    return y, tape.gradient(y, x)


if not os.fork():
    try:
        compute(tf.ones((0, 4, 6, 2)))
    finally:
        os._exit(0)
status = os.waitstatus_to_exitcode(os.wait()[1])
print("right: status 0; seen:", status)
assert status != -signal.SIGABRT
