"""keras.ops.isin branches in Python on a tensor, so it cannot be traced."""

import keras
import tensorflow as tf

try:
    raised = tf.function(keras.ops.isin)(tf.constant([1, 2, 3]), tf.constant([2])) is None
except tf.errors.OperatorNotAllowedInGraphError:
    raised = True
assert not raised, "isin cannot run in a tf.function"
