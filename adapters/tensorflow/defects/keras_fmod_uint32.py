"""keras.ops.fmod computes uint32 in int32, where the upper half of the range is negative."""

import keras
import tensorflow as tf

y = keras.ops.fmod(tf.constant([3_000_000_001], tf.uint32), tf.constant([10], tf.uint32))
assert int(y[0]) == 1, f"{int(y[0])}, should be 1"
