"""logsumexp masks out the terms whose weight is 0, and with them the gradient of that weight."""

import jax
import jax.numpy as jnp
import numpy as np

x, weights = jnp.zeros(2), jnp.array([0.0, 2.0])
right, seen = [0.5, 0.5], jax.grad(lambda b: jax.nn.logsumexp(x, b=b))(weights)
print("right", right, "seen", seen)
assert np.allclose(seen, right)
