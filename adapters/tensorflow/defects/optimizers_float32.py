"""Keras's optimizers round their learning rate and other settings to float32, also for a float64 variable."""

import keras
import tensorflow as tf

variable = tf.Variable([0.0], dtype=tf.float64)
keras.optimizers.SGD(0.01).apply([tf.ones(1, tf.float64)], [variable])
value = float(variable[0])
assert abs(value + 0.01) < 1e-15, f"should be -0.01, and is {value}"
