"""bessel_i0 and bessel_i1 are infinite once exp(x) overflows, although their values still fit in float32."""

import numpy as np
import tensorflow as tf

functions = tf.math.bessel_i0, tf.math.bessel_i1
right, seen = ([float(function(dtype(90))) for function in functions] for dtype in (np.float64, np.float32))
print("right", right, "seen", seen)
assert np.isfinite(seen).any()
