"""Inside a scan, as in optax's CTC loss, the second derivative of logaddexp is wrong where its operands are equal."""

import jax
import jax.numpy as jnp


def in_scan(x):
    return jax.lax.scan(lambda total, term: (jnp.logaddexp(total, term), None), x, jnp.zeros(1))[0]


right, seen = 0.25, jax.grad(jax.grad(in_scan))(0.0)
print("right", right, "seen", seen)
assert abs(seen - right) < 1e-4
