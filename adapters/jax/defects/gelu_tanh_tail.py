"""The gradient of gelu's tanh form drops to 0 below -4.9, where the float32 tanh has saturated early."""

import jax
import jax.numpy as jnp

seen = float(jax.jit(jax.grad(jax.nn.gelu))(jnp.float32(-4.9)))
print("right", -2.907e-6, "seen", seen)
assert abs(seen / -2.907e-6 - 1) < 0.5
