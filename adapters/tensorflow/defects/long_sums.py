"""cumulative_logsumexp and the moments of a batch norm take one term after another in float32, which leaves a long
sum four digits.
"""

import numpy as np
import tensorflow as tf

seen = tf.math.cumulative_logsumexp(np.zeros(2**20, np.float32)).numpy()[-1]
print("right", np.log(2**20), "seen", seen)
assert abs(seen - np.log(2**20)) < 1e-4
