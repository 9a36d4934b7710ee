"""XLA's partitioner fails on the gradient of a scan, such as cummax or cumprod, along a sharded axis."""

import jax
import jax.numpy as jnp

jax.config.update("jax_num_cpu_devices", 3)
mesh = jax.sharding.Mesh(jax.devices("cpu"), "shards")
x = jax.device_put(jnp.array([1.0, 3, 2]), jax.NamedSharding(mesh, jax.P("shards")))
cotangent = jax.device_put(jnp.ones(3), jax.NamedSharding(mesh, jax.P()))


def compute(x, cotangent):
    value, pull_back = jax.vjp(jax.lax.cummax, x)
    return value, pull_back(cotangent)[0]


try:
    seen = jax.jit(compute)(x, cotangent)[1].tolist()
except jax.errors.JaxRuntimeError as error:
    seen = str(error)[:200]
print(f"right: [1.0, 2.0, 0.0]; seen: {seen}")
assert seen == [1, 2, 0]
