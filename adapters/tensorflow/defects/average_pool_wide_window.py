"""Without oneDNN, avg_pool2d has a wrong gradient with SAME padding and a window wider than the input."""

import os

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import tensorflow as tf

x = tf.zeros((1, 1, 5, 1))
with tf.GradientTape() as tape:
    tape.watch(x)
    y = tf.nn.avg_pool2d(x, [1, 6], 1, "SAME")
total = float(tf.reduce_sum(tape.gradient(y, x)))
assert abs(total - 5) < 1e-3, f"five averages should send back 5 in all, and send back {total}"
