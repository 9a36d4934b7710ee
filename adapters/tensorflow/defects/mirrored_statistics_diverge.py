"""Under MirroredStrategy, fit lets batch norm's moving statistics drift apart, and equal rows get two predictions."""

import keras
import numpy as np
import tensorflow as tf

host = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(host, [tf.config.LogicalDeviceConfiguration()] * 2)
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = keras.Sequential([keras.Input((1,)), keras.layers.BatchNormalization(momentum=0.5)])
    model.compile("sgd", "mse")
rows = np.array([[0], [2], [10], [12]], np.float32)
model.fit(rows, rows, batch_size=4, shuffle=False, verbose=0)
first, second = model.predict(np.zeros((2, 1), np.float32), batch_size=2, verbose=0).ravel()
print(f"right: equal predictions; seen: {first} and {second}")
assert abs(first - second) <= 0.1
