"""On the CPU, the gradients of a gather and of a broadcast bias are accumulated in bfloat16."""

import jax
import jax.numpy as jnp

table, indices = jnp.ones(1, jnp.bfloat16), jnp.zeros(4096, int)
seen = float(jax.grad(lambda table: table[indices].sum())(table)[0])
print("right", 4096, "seen", seen)
assert seen == 4096
