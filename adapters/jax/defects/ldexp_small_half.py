"""In float16, the gradient of ldexp is infinite at a subnormal number."""

import jax
import jax.numpy as jnp

seen = float(jax.grad(lambda x: jnp.ldexp(x, 3))(jnp.float16(-1.3e-5)))
print("right", 8, "seen", seen)
assert seen == 8
