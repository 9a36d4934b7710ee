"""The gradient of x ** y is NaN at 0 for a floating-point y of 0, where the function is constant."""

import jax
import jax.numpy as jnp
import numpy as np

right, seen = 0, jax.grad(jnp.power)(0.0, jnp.array(0.0))
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
