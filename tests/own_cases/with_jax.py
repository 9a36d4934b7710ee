"""check_op on JAX, with two devices."""

import jax
import jax.numpy as jnp
from own_support import diagnoses, passes, run_cases

from dlconform import check_op

jax.config.update("jax_num_cpu_devices", 2)


def case_parameters_keys_and_integer_outputs():
    @jax.jit
    def layer(parameters, x, key):
        return {"y": jnp.tanh(x @ parameters["w"]) * jax.random.uniform(key, (2,)), "best": x.argmax()}

    results = passes(check_op, layer, {"w": jnp.eye(2) / 3}, jnp.arange(2.0), jax.random.key(0))
    assert {"d/dparameters['w']", "frozen:x", "parity"} <= set(results)


def case_a_wrong_rule():
    square = jax.custom_vjp(lambda x: x * x)
    square.defvjp(lambda x: (x * x, x), lambda x, gradient: (2.02 * x * gradient,))
    assert set(diagnoses(check_op, square, jnp.arange(3.0)).values()) == {"scaled"}
    assert set(diagnoses(check_op, jax.lax.stop_gradient, jnp.arange(3.0)).values()) == {"zero-gradient"}


def case_the_call_without_gradients_and_second_order():
    differs = jax.custom_vjp(lambda x: 3 * x)
    differs.defvjp(lambda x: (x * x, x), lambda x, gradient: (2 * x * gradient,))
    assert set(diagnoses(check_op, differs, jnp.arange(3.0))) == {"no-grad"}
    assert "second-order:x" in passes(check_op, lambda x: x * x, jnp.arange(3.0), against=jnp.square, order=2)


run_cases(globals())
