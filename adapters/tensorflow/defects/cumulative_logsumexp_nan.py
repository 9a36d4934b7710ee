"""cumulative_logsumexp takes a NaN for a copy of the running value."""

import numpy as np
import tensorflow as tf

seen = tf.math.cumulative_logsumexp([0.0, np.nan]).numpy()[1]
print("right", np.nan, "seen", seen)
assert np.isnan(seen)
