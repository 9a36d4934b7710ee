"""The gradient of pad with respect to its constant value alone ends in an internal error."""

import jax
import jax.numpy as jnp


def total(x, value):
    return jnp.pad(x, (1, 2), constant_values=value).sum()


print("right, as when both are differentiated:", jax.grad(total, (0, 1))(jnp.ones(3), 0.5)[1])
error = None
try:
    jax.grad(total, 1)(jnp.ones(3), 0.5)
except TypeError as raised:
    error = raised
assert "NoneType" not in str(error), error
