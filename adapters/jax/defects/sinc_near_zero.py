"""The derivatives of sinc lose their digits near 0, where their formula cancels."""

import math

import jax
import jax.numpy as jnp
import numpy as np

right, seen = -(math.pi**2) / 3 * 1e-5, jax.grad(jnp.sinc)(1e-5)
print("right", right, "seen", seen)
assert np.allclose(seen, right, rtol=1e-1, atol=0)
