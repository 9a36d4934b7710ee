"""The second derivatives of the Bessel functions i0 and i1 are wrong at 0, where both are smooth."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

right, seen = [0.5, 0.5, 0], [float(jax.grad(jax.grad(each))(0.0)) for each in (jnp.i0, special.i0, special.i1)]
print("right", right, "seen", seen)
assert np.allclose(seen, right, atol=1e-4)
