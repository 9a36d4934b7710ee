"""ctc_loss with dense labels raises on float64 logits."""

import tensorflow as tf

error = None
try:
    tf.nn.ctc_loss(tf.constant([[1]]), tf.zeros((1, 1, 2), tf.float64), [1], [1])
except (tf.errors.InvalidArgumentError, TypeError) as raised:
    error = raised
assert error is None, f"should give log(2), and raises: {error}"
