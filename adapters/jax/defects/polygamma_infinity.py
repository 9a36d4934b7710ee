"""polygamma of infinity is NaN, and not 0."""

import jax.numpy as jnp
from jax.scipy import special

seen = float(special.polygamma(1, jnp.inf))
print("right", 0.0, "seen", seen)
assert seen == 0
