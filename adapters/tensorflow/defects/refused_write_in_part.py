"""A write of many weights that raises over one's shape has already overwritten others."""

import tempfile
from typing import Callable

import keras
import numpy as np
import tensorflow as tf


def build(value: float, units: int) -> keras.Model:
    first = keras.layers.Dense(1, use_bias=False, kernel_initializer=keras.initializers.Constant(value))
    model = keras.Sequential([keras.Input((1,)), first, keras.layers.Dense(units, use_bias=False)])
    model.first, model.last = model.layers  # for tf.train.Checkpoint, which follows attributes
    return model


def set_state_tree(model: keras.Model) -> None:
    paths = [weight.path for weight in model.weights]
    model.set_state_tree({"trainable_variables": dict(zip(paths, donor.get_weights()))})


donor, seen = build(7.0, 2), {}
with tempfile.TemporaryDirectory() as folder:
    donor.save_weights(f"{folder}/donor.weights.h5")
    tf.train.Checkpoint(model=donor).write(f"{folder}/donor")
    writes: dict[str, Callable[[keras.Model], object]] = {
        "set_weights": lambda model: model.set_weights(donor.get_weights()),
        "set_state_tree": set_state_tree,
        "load_weights": lambda model: model.load_weights(f"{folder}/donor.weights.h5"),
        "Checkpoint.read": lambda model: tf.train.Checkpoint(model=model).read(f"{folder}/donor").expect_partial(),
    }
    for name, write in writes.items():
        model = build(3.0, 1)
        try:
            write(model)
        except ValueError:
            seen[name] = np.asarray(model.get_weights()[0]).item()
print(f"right: 3.0 after each; seen: {seen}")
assert 7 not in seen.values()
