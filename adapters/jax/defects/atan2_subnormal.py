"""atan2 of two subnormal numbers is NaN, which it is neither for them nor for zeros."""

import jax.numpy as jnp
import numpy as np

x = np.full(24, 1e-39, np.float32)
seen = jnp.arctan2(x, x)
print("right", np.pi / 4, "or 0, seen", seen[0])
assert not jnp.isnan(seen).any()
