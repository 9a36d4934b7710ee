"""sinc is NaN, and not 0, once pi * x overflows."""

import jax.numpy as jnp

seen = float(jnp.sinc(jnp.float32(2e38)))
print("right", 0.0, "seen", seen)
assert abs(seen) < 1e-30
