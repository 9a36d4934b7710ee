"""The second derivatives of hypot are 0 where its operands have the same magnitude."""

import jax
import jax.numpy as jnp

right, seen = 8**-0.5, jax.grad(jax.grad(jnp.hypot))(1.0, 1.0)
print("right", right, "seen", seen)
assert abs(seen - right) < 1e-4
