"""In float64, arctan2 of a positive subnormal and a negative number can be -pi."""

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)
seen = jax.jit(jnp.arctan2)(jnp.full(24, 2.78e-309), jnp.full(24, -1.31))
print("right", jnp.pi, "seen", seen[0])
assert (seen > 0).all()
