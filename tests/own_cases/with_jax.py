"""check_op on JAX, with two devices."""

import functools
import operator
import types

import jax
import jax.numpy as jnp
import optax
from own_support import diagnoses, named, passes, quietly, run_cases

from dlconform import check_op, check_resume, check_sync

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


def forward(params, x):
    for w, b in params["layers"]:
        x = jnp.tanh(x.astype(w.dtype) @ w + b)
    return x


def initial():
    keys = jax.random.split(jax.random.key(0))
    return {"layers": [(jax.random.normal(key, (4, 4)) / 2, jnp.zeros(4)) for key in keys]}


def case_a_push_of_a_pytree():
    params, x, engine = initial(), jnp.eye(4), {}
    leaves, serve = jax.tree.leaves(params), jax.jit(forward)

    def source(x):
        return serve(params, x)

    def push():
        engine["params"] = jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), params)

    def push_all_but_one():
        old = engine["params"]["layers"][1][1]
        push()
        engine["params"]["layers"][1] = engine["params"]["layers"][1][0], old

    quietly(check_sync, source, lambda x: serve(engine["params"], x), push, x)
    lost = named(check_sync, source, lambda x: serve(engine["params"], x), push_all_but_one, x)
    assert lost == {"layers[1][1]": "not-pushed"}, lost
    baked = jax.jit(lambda x: forward(engine["params"], x))  # the weights are constants of the first trace
    assert len(named(check_sync, functools.partial(serve, params), baked, push, x)) == 4
    assert all(map(operator.is_, jax.tree.leaves(params), leaves))


def case_a_push_by_reference():
    """Training makes new pytrees, so a replica may keep the one that it got, and tell a new one by its identity."""
    trainer, engine, x = types.SimpleNamespace(params=initial()), {}, jnp.eye(4)
    params = trainer.params
    pair = lambda x: forward(trainer.params, x), lambda x: forward(engine["params"], x)
    quietly(check_sync, *pair, lambda: engine.update(params=trainer.params), x)
    assert len(named(check_sync, *pair, lambda: engine.setdefault("params", trainer.params), x)) == 4
    quietly(check_sync, *pair, lambda: engine.update(params=jax.tree.map(jnp.copy, params)), x)
    assert trainer.params is params


def case_a_push_within_one_dictionary():
    state, x = {"params": initial(), "moments": initial(), "served": None}, jnp.eye(4)

    def predict(x):
        return forward(state["params"], x)

    def push():
        state["served"] = jax.tree.map(jnp.copy, state["params"])

    push()
    results = quietly(check_sync, lambda x: predict(x), lambda x: forward(state["served"], x), push, x)
    assert sum(variant.startswith("arrives:params.") for variant in results) == 4, results


def case_resuming_with_optax():
    optimizer = optax.adam(optax.linear_schedule(0.1, 0.0, 100))

    def build():
        params = initial()
        return {"params": params, "optimizer": optimizer.init(params), "key": jax.random.key(1)}

    @functools.partial(jax.jit, donate_argnums=0)
    def step(state, i):
        key, batch = jax.random.split(state["key"])
        gradients = jax.grad(lambda params: forward(params, jax.random.normal(batch, (4, 4))).sum())(state["params"])
        updates, moments = optimizer.update(gradients, state["optimizer"])
        return {"params": optax.apply_updates(state["params"], updates), "optimizer": moments, "key": key}

    def save(state):
        return jax.tree.map(jnp.copy, state)

    quietly(check_resume, build, step, save, lambda state, saved: saved)
    lost = named(check_resume, build, step, save, lambda state, saved: saved | {"key": state["key"]})
    assert set(lost) == {"key"}, lost
    lost = named(check_resume, build, step, save, lambda state, saved: saved | {"optimizer": state["optimizer"]})
    assert {"optimizer[0].mu.layers[0][0]", "optimizer[1].count"} <= set(lost), lost
    assert all(name.startswith("optimizer") for name in lost), lost
    assert "not-copied" in named(check_resume, build, step, dict, lambda state, saved: saved).values()


run_cases(globals())
