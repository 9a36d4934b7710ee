"""keras.ops.matmul multiplies integers in float32, and returns them as integers."""

import keras
import tensorflow as tf

y = keras.ops.matmul(tf.constant([[4097]], tf.int64), tf.constant([4097], tf.int64))
assert int(y[0]) == 4097**2, f"{int(y[0])}, should be {4097**2}"
