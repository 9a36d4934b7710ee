"""exp2 multiplies by log(2) in bfloat16, which puts a result far from 1 off by up to a half."""

import jax.numpy as jnp

seen = float(jnp.exp2(jnp.bfloat16(-111)))
print("right", 2.0**-111, "seen", seen)
assert abs(seen / 2.0**-111 - 1) < 0.05
