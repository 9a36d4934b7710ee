"""keras.ops.quantile is only as accurate as float32 for float64 data."""

import keras
import tensorflow as tf

seen = float(keras.ops.quantile(tf.constant([0.0, 1.0], tf.float64), 0.3))
print("right 0.3, seen", seen)
assert abs(seen - 0.3) < 1e-12
