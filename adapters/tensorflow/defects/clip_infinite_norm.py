"""clip_by_global_norm makes every element NaN if the norm is infinite, as its documentation says."""

import numpy as np
import tensorflow as tf

seen = tf.clip_by_global_norm([np.float32([1, np.inf])], 1.0)[0][0].numpy()[0]
print("the limit", 0.0, "seen", seen)
assert seen == 0
