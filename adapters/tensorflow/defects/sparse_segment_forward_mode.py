"""Forward mode fails inside TensorFlow on the sparse segment reductions that embedding_lookup_sparse uses."""

import tensorflow as tf

table = tf.constant([[1.0], [2.0]])
try:
    with tf.autodiff.ForwardAccumulator(table, tf.ones_like(table)) as accumulator:
        y = tf.nn.embedding_lookup_sparse(table, tf.ragged.constant([[0, 1]]), None, combiner="sum")
    seen = accumulator.jvp(y).numpy().tolist()
except AttributeError as error:
    seen = str(error)
right = [[2.0]]
print("right", right, "seen", seen)
assert seen == right
