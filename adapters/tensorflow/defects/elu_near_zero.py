"""ELU and SELU compute exp(x) - 1, and so lose their digits near 0."""

import numpy as np
import tensorflow as tf

right, seen = -1e-8, tf.nn.elu(-1e-8).numpy()
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-1, atol=0)
