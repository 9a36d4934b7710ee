"""Keras's cbrt rounds the exponent 1/3 to bfloat16, which puts the root of a large number off by percents."""

import keras
import numpy as np

seen = float(keras.ops.cbrt(keras.ops.cast(np.float32(2.0**120), "bfloat16")))
print("right", 2.0**40, "seen", seen)
assert abs(seen / 2.0**40 - 1) < 0.02
