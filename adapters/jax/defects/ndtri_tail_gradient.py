"""Far in its tail, the float64 gradient of ndtri is that of its approximation, and has 13 digits."""

import math

import jax
from jax.scipy import special

jax.config.update("jax_enable_x64", True)
y, seen = jax.value_and_grad(special.ndtri)(1e-77)
right = math.sqrt(2 * math.pi) * math.exp(float(y) ** 2 / 2)
print("right", right, "seen", float(seen))
assert abs(seen / right - 1) < 1e-14
