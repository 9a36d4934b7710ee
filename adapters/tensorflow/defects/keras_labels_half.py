"""Keras's SparseCategoricalCrossentropy casts the labels to its own dtype, so in bfloat16 a class above 256 becomes a
neighbour.
"""

import keras
import numpy as np

logits = np.zeros((1, 512), np.float32)
logits[0, 301] = 20
seen = float(keras.losses.SparseCategoricalCrossentropy(from_logits=True, dtype="bfloat16")(np.array([301]), logits))
print("right", 0, "seen", seen)
assert seen < 0.01
