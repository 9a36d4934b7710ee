"""In bfloat16, the p-norm rounds the exponents 1/p and 1/p - 1, so the gradient of a large 3-norm is a few percent
too large.
"""

import jax
import jax.numpy as jnp


def slope(dtype):
    return float(jax.grad(lambda x: jnp.linalg.vector_norm(x, ord=3))(jnp.full(4096, 2, dtype))[0])


right, seen = slope(jnp.float32), slope(jnp.bfloat16)
print("right", right, "seen", seen)
assert abs(seen / right - 1) < 0.02
