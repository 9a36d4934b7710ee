"""check_model on Flax, Equinox and Keras on JAX. All share their shapes, since JAX compiles for each."""

import os

os.environ["KERAS_BACKEND"] = "jax"

import equinox as eqx
import jax
import jax.numpy as jnp
import keras
import numpy as np
import optax
import own_keras
from flax import linen, nnx
from own_support import blamed, diagnoses, failures, named, passes, quietly, run_cases

from dlconform import check_model, check_op, check_resume, check_sync

KEY = jax.random.key(0)
X = jax.random.normal(KEY, (4, 4))
flipped = jax.custom_vjp(lambda x: x)
flipped.defvjp(lambda x: (x, None), lambda _, gradient: (-gradient,))


def case_linen():
    class Middle(linen.Module):
        apply_: object

        def __call__(self, x):
            return self.apply_(x)

    class Net(linen.Module):
        middle: object = jnp.tanh

        @linen.compact
        def __call__(self, x, train=False):
            x = linen.BatchNorm(use_running_average=not train)(linen.Dense(4)(x))
            return linen.Dense(4)(linen.Dropout(0.25, deterministic=not train)(Middle(self.middle, name="m")(x)))

    variables = Net().init(KEY, X)
    results = passes(check_model, Net(), variables, X, kwargs={"train": True})
    assert "float64" in results["d/dDense_0.kernel"].notes["coverage"]
    passes(check_model, Net(), X)
    assert blamed(check_model, Net(flipped).bind(variables), X) == {"m"}


class Apply(nnx.Module):
    def __init__(self, function):
        self.function = function

    def __call__(self, x):
        return self.function(x)


def case_nnx():
    def net(middle):
        rngs = nnx.Rngs(0)
        layers = nnx.Linear(4, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs), Apply(middle), nnx.Dropout(0.25, rngs=rngs)
        return nnx.Sequential(*layers, nnx.Linear(4, 4, rngs=rngs))

    model = net(jnp.tanh)
    assert "d/dlayers.0.kernel" in passes(check_model, model, X)
    assert not model.layers[1].mean[...].any() and not model.layers[3].rngs.count[...]
    assert blamed(check_model, net(flipped), X) == {"layers.2"}
    model.spare = nnx.Param(jnp.ones((4, 4)))
    assert failures(check_model, model, X)["d/dspare"].notes["cause"] == "unused"


def case_weights_in_a_registered_pytree():
    graph, state = nnx.split(nnx.Linear(4, 4, use_bias=False, rngs=nnx.Rngs(0)))
    found = diagnoses(check_op, lambda state: flipped(nnx.merge(graph, state)(X)), state)
    assert found == {"d/dstate['kernel'].value": "scaled"}


def case_equinox():
    def net(middle):
        return eqx.nn.Sequential([eqx.nn.Linear(4, 4, key=KEY), eqx.nn.Lambda(middle), eqx.nn.Linear(4, 4, key=KEY)])

    assert "d/dlayers.0.weight" in passes(check_model, net(jnp.tanh), X[0])
    assert blamed(check_model, net(flipped), X[0]) == {"layers.1"}


def case_keras():
    def net(middle):
        layers = keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Lambda(middle, name="m")
        return keras.Sequential([keras.Input((4,)), *layers, keras.layers.Dense(4)])

    keras.utils.set_random_seed(0)
    model = net(jnp.tanh)
    before = [each.tolist() for each in model.get_weights()]
    assert passes(check_model, model, np.asarray(X))["write"].target == "jax/cpu/eager"
    assert [each.tolist() for each in model.get_weights()] == before
    assert blamed(check_model, net(flipped), X) == {"m"}


def case_pushes():
    module, engine = linen.Sequential([linen.Dense(4), linen.LayerNorm()]), {}
    variables = module.init(KEY, X)

    def push():
        engine["variables"] = jax.tree.map(jnp.copy, variables)
        engine["variables"]["params"]["layers_1"]["bias"] = jnp.zeros(4)

    lost = named(check_sync, module, lambda x: module.apply(engine["variables"], x), push, variables, X)
    assert set(lost) == {"params.layers_1.bias"}, lost

    source, replica = nnx_network(), nnx_network()
    quietly(check_sync, source, replica, lambda: nnx.update(replica, nnx.state(source)), X)
    lost = named(check_sync, source, replica, lambda: nnx.update(replica, nnx.state(source, nnx.Param)), X)
    assert set(lost) == {"layers.1.mean", "layers.1.var"}, lost
    assert not source.layers[2].deterministic

    linear = eqx.nn.Linear(4, 4, key=KEY)
    lost = named(check_sync, linear, lambda x: engine["weight"] @ x, lambda: engine.update(weight=linear.weight), X[0])
    assert set(lost) == {"bias"}, lost


def nnx_network():
    rngs = nnx.Rngs(0)
    return nnx.Sequential(nnx.Linear(4, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs), nnx.Dropout(0.5, rngs=rngs))


def case_resuming_nnx():
    momentum = optax.sgd(0.1, 0.9)

    def build():
        model = nnx_network()
        return model, nnx.Optimizer(model, momentum, wrt=nnx.Param)

    @nnx.jit
    def train(model, optimizer):
        optimizer.update(model, nnx.grad(lambda model: (model(X) * X).sum())(model))

    def resuming(*kinds):
        def save(state):
            return jax.tree.map(jnp.copy, nnx.state(state, *kinds))

        return build, lambda state, i: train(*state), save, nnx.update

    quietly(check_resume, *resuming(), steps=2)
    lost = named(check_resume, *resuming(nnx.Not(nnx.RngState)), steps=2)
    assert set(lost) == {"state[0].layers.2.rngs.count"}, lost


run_cases(globals() | vars(own_keras))
