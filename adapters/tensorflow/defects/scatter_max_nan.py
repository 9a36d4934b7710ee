"""tensor_scatter_nd_max and tensor_scatter_nd_min skip an update that is NaN."""

import numpy as np
import tensorflow as tf

seen = tf.tensor_scatter_nd_max([[1.0, 1.0]], [[0]], [[np.nan, np.nan]]).numpy()
print("right", tf.maximum(1.0, np.nan).numpy(), "seen", seen)
assert np.isnan(seen).all()
