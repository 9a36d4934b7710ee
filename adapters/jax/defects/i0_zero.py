"""The gradient of the Bessel function i0 at 0 is not 0, although the function is even and smooth."""

import jax
import numpy as np

right, seen = 0, jax.grad(jax.scipy.special.i0)(0.0)
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
