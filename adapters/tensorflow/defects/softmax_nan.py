"""oneDNN's softmax gives 0 for the neighbours of a NaN."""

import numpy as np
import tensorflow as tf

seen = tf.nn.softmax(np.float32([[1, np.nan, 0], [0, 1, np.nan]])).numpy()
print("right", np.nan, "seen", seen.tolist())
assert np.isnan(seen).all()
