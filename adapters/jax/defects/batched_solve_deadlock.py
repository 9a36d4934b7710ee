"""With two threads, a jitted solve of a large batch and its gradient now and then never returns."""

import os
import subprocess
import sys

PROGRAM = """
import faulthandler
import jax
import jax.numpy as jnp

@jax.jit
def solution_and_gradients(a, b):
    x, backward = jax.vjp(jnp.linalg.solve, a, b)
    return x, backward(b)

a, b = jnp.tile(jnp.eye(3), (65539, 1, 1, 1)), jnp.ones((65539, 1, 3, 1))
compiled = solution_and_gradients.lower(a, b).compile()
for _ in range(20):
    faulthandler.dump_traceback_later(5, exit=True)  # a call takes a tenth of a second
    jax.block_until_ready(compiled(a, b))
"""
environment = os.environ | {"PJRT_NPROC": "2", "JAX_PLATFORMS": "cpu"}
done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
print("right exit status 0, seen", done.returncode)
assert "Timeout" not in done.stderr
