"""On the CPU, max pooling skips a NaN."""

import numpy as np
import tensorflow as tf

seen = tf.nn.max_pool2d(np.reshape([1, np.nan, 3, 2], (1, 2, 2, 1)), 2, 2, "VALID").numpy().item()
print("right", np.nan, "seen", seen)
assert np.isnan(seen)
