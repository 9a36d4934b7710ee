"""XLA's partitioner aborts the process where 64-bit indices have uneven shards, as in take or in sort's gradient."""

import os
import signal

import jax
import jax.numpy as jnp

jax.config.update("jax_num_cpu_devices", 3)
jax.config.update("jax_enable_x64", True)


def compute(x, indices, cotangent):
    indices = jax.lax.with_sharding_constraint(indices[:5], sharding)
    value, pull_back = jax.vjp(lambda x: jnp.take(x, indices, 0), x)
    return value, pull_back(cotangent)


if not os.fork():
    try:
        mesh = jax.sharding.Mesh(jax.devices("cpu"), "shards")
        sharding = jax.NamedSharding(mesh, jax.P("shards"))
        x, cotangent = jax.device_put((jnp.ones((4, 3)), jnp.ones((5, 3))), jax.NamedSharding(mesh, jax.P()))
        jax.jit(compute)(x, jax.device_put(jnp.array([0, 1, 2, 3, 0, 0]), sharding), cotangent)
    finally:
        os._exit(0)
status = os.waitstatus_to_exitcode(os.wait()[1])
print("right: status 0; seen:", status)
assert status != -signal.SIGABRT
