"""The determinant of a 3 x 3 float16 matrix has a gradient in JAX 0.10. In 0.11, taking it raises."""

import jax
import jax.numpy as jnp

a = jnp.eye(3, dtype=jnp.float16)
assert jnp.linalg.det(a) == 1
error = None
try:
    jax.grad(jnp.linalg.det)(a)
except TypeError as raised:
    error = raised
assert error is None, f"should give the identity, and raises: {error}"
