"""Under jit on the CPU, the backward pass of min or max computes its input again, rounds it otherwise, and drops the
gradient where the two differ.
"""

import jax
import jax.numpy as jnp


def total(bias, x):
    return jnp.min(jax.nn.standardize(x, -1, algorithm="stable") + bias, axis=2).sum()


x, bias = jnp.sin(jnp.arange(96.0)).reshape(16, 2, 1, 3), jnp.array([[1.6], [0.03]])
right, seen = jax.grad(total)(bias, x), jax.jit(jax.value_and_grad(total))(bias, x)[1]
print("right", right, "seen", seen)
assert jnp.array_equal(seen, right)
