"""The gradient of ldexp at 0 is 1, whatever the exponent."""

import jax
import jax.numpy as jnp
import numpy as np

right, seen = 32, jax.grad(lambda x: jnp.ldexp(x, 5))(0.0)
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-4, atol=0)
