"""dot_product_attention in float16 runs on the CPU, but raises under jit."""

import jax
import jax.numpy as jnp

jax.config.update("jax_platforms", "cpu")
x = jnp.ones((1, 2, 1, 2), jnp.float16)
right = jax.nn.dot_product_attention(x, x, x).ravel()
error = None
try:
    jax.jit(jax.nn.dot_product_attention)(x, x, x)
except ValueError as raised:
    error = raised
assert error is None, f"should give {right}, and raises: {error}"
