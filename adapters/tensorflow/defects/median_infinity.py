"""Keras's median is NaN if an element beside the middle one is infinite, since it weighs that by 0."""

import keras
import numpy as np

seen = float(keras.ops.median(np.float32([-np.inf, 1, 2])))
print("right", 1.0, "seen", seen)
assert seen == 1
