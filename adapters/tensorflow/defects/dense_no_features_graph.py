"""With oneDNN, a product over no features, followed by bias_add, aborts the process in a tf.function."""

import os
import signal

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"

import tensorflow as tf


@tf.function
def dense(x, weight, bias):
    return tf.nn.bias_add(tf.matmul(x, weight, transpose_b=True), bias)


if not os.fork():
    try:
        dense(tf.ones((2, 0)), tf.ones((3, 0)), tf.ones(3))
    finally:
        os._exit(0)
status = os.waitstatus_to_exitcode(os.wait()[1])
print("right: status 0, and the bias in each row; seen: status", status)
assert status != -signal.SIGABRT
