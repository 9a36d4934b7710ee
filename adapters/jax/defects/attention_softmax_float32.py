"""dot_product_attention computes its softmax in float32 for float64 inputs."""

import math

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)
x = jnp.array([1.0, 0.0]).reshape(1, 2, 1, 1)
right, seen = 1 / (1 + math.exp(-1)), jax.nn.dot_product_attention(x, x, x)[0, 0].item()
print("right", right, "seen", seen)
assert abs(seen - right) < 1e-13
