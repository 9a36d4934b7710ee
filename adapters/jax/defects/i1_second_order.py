"""The second derivative of special.i1 loses its digits near 0, where its formula cancels."""

import jax
import numpy as np
from jax.scipy.special import i1

x = np.linspace(1e-4, 1e-3, 10, dtype=np.float32)
right, seen = 3 * x / 8, jax.jit(jax.vmap(jax.grad(jax.grad(i1))))(x)
print("right", right, "seen", seen)
assert abs(seen / right - 1).max() < 1e-2
