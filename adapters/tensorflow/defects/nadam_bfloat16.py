"""Keras's Nadam makes a bfloat16 variable NaN: beta_2 rounds to 1, and it divides by 1 - beta_2."""

import keras
import tensorflow as tf

variable = tf.Variable(tf.zeros(1, tf.bfloat16))
keras.optimizers.Nadam().apply([tf.ones(1, tf.bfloat16)], [variable])
value = float(variable[0])
assert abs(value + 0.001) < 0.0002, f"should be about -0.001, and is {value}"
