"""tf.norm rounds its exponent 1 / p to the half type, which scales a large norm and its gradient by percents."""

import numpy as np
import tensorflow as tf

seen = float(tf.norm(tf.fill([4], tf.cast(2.0**30, tf.bfloat16)), 3))
right = np.cbrt(4) * 2.0**30
print("right", right, "seen", seen)
assert abs(seen / right - 1) < 0.01
