"""Keras's sinc is NaN, and not 0, once pi * x overflows."""

import keras
import numpy as np

seen = float(keras.ops.sinc(np.float32(2e38)))
print("right", 0.0, "seen", seen)
assert abs(seen) < 1e-30
