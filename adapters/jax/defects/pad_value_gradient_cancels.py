"""The gradient of pad's value is the sum of the whole cotangent less the sum of its inside, so in a half type a large
tensor swamps it.
"""

import jax
import jax.numpy as jnp

gradient = jax.grad(lambda x, value: jax.lax.pad(x, value, [(1, 0, 0)]).sum(), argnums=(0, 1))
right, seen = 1.0, float(gradient(jnp.zeros(4096, jnp.float16), jnp.float16(0))[1])
print("right", right, "seen", seen)
assert seen == right
