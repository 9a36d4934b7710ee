"""set_state_tree silently ignores a path that names no variable."""

import keras
import numpy as np

model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, name="dense")], name="model")
refused = False
try:
    model.set_state_tree({"trainable_variables": {"model": {"dense": {"kernal": np.ones((1, 1))}}}})
except (KeyError, ValueError):
    refused = True
assert refused, "the write should raise an error"
