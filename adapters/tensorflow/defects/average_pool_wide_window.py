"""avg_pool2d has a wrong gradient with SAME padding and a window wider than the input.

oneDNN's kernel is right, so in float32 it shows only with TF_ENABLE_ONEDNN_OPTS=0.
"""

import numpy as np
import tensorflow as tf

x = tf.reshape(tf.eye(5, dtype=tf.float64), (5, 1, 5, 1))
with tf.GradientTape() as tape:
    tape.watch(x)
    y = tf.nn.avg_pool2d(x, [1, 6], 1, "SAME")
gradient = tape.gradient(y, x)[0, 0, :, 0].numpy()
right = tf.reduce_sum(y, [1, 2, 3]).numpy()  # pooling is linear, and each image is one unit vector
assert np.allclose(gradient, right), f"should be {right}, and is {gradient}"
