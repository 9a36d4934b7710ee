"""check_model, check_sync and check_resume on Keras. The files in own_cases run these on each of its backends."""

import keras
import numpy as np
from own_support import diagnoses, named, passes, quietly

from dlconform import check_model, check_resume, check_sync

X = np.sin(np.arange(16, dtype="float32")).reshape(4, 4)


def network(*middle):
    layers = keras.layers.Dense(4, name="first"), *middle, keras.layers.Dense(4, name="last")
    return keras.Sequential([keras.Input((4,)), *layers], name="net")


def case_keras_half_precision():
    def model(dtype, excess):
        keras.utils.set_random_seed(0)
        layers = [
            keras.layers.Dense(8, "relu", dtype=dtype),
            keras.layers.Lambda(lambda x: x + excess * (x - keras.ops.stop_gradient(x)), name="middle", dtype=dtype),
            keras.layers.Dropout(0.2, dtype=dtype),
            keras.layers.Dense(2, dtype=dtype),
        ]
        return keras.Sequential([keras.Input((4,)), *layers])

    for dtype in ("mixed_bfloat16", "bfloat16"):
        assert {each.dtype for each in passes(check_model, model(dtype, 0.0), X).values()} == {"bfloat16"}
    assert diagnoses(check_model, model("mixed_bfloat16", 0.125), X) == {"backward:middle": "scaled"}


def case_keras_push():
    source, replica = (network(keras.layers.BatchNormalization(name="norm"), keras.layers.Dropout(0.5)) for _ in "ab")
    before = source.get_weights()

    def trainable_only():
        for theirs, mine in zip(replica.trainable_weights, source.trainable_weights, strict=True):
            theirs.assign(mine)

    quietly(check_sync, source, replica, lambda: replica.set_weights(source.get_weights()), X)
    lost = named(check_sync, source, replica, trainable_only, X)
    assert set(lost) == {"net/norm/moving_mean", "net/norm/moving_variance"}, lost
    for model in (source, replica):
        assert all(map(np.array_equal, model.get_weights(), before))


def case_keras_resume():
    def build():
        model = network(keras.layers.Dropout(0.5, seed=1))  # without a seed, it may draw from PyTorch's generator
        model.compile(keras.optimizers.Adam(), "mse", run_eagerly=True)
        model.optimizer.build(model.trainable_variables)
        return model

    def step(model, i):
        return model.train_on_batch(X, X)

    def save(model):
        return [np.array(each.numpy()) for each in (*model.variables, *model.optimizer.variables)]

    def loading(is_lost):
        def load(model, saved):
            for variable, values in zip((*model.variables, *model.optimizer.variables), saved, strict=True):
                if not is_lost(variable):
                    variable.assign(values)

        return load

    options = {"steps": 2, "save_at": 1}
    quietly(check_resume, build, step, save, loading(lambda variable: False), **options)
    forgetful = loading(lambda variable: variable.name in ("seed_generator_state", "iteration"))
    lost = named(check_resume, build, step, save, forgetful, **options)
    assert set(lost) == {"state.variables[2]", "state.optimizer.variables[0]"}, lost
