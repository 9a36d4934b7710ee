"""Without "->", keras.ops.einsum orders its output's axes by first appearance, and not by the alphabet."""

import keras
import numpy as np

a, b = np.ones((3, 4), "float32"), np.ones((4, 2), "float32")
shape, right = tuple(keras.ops.einsum("kj,ji", a, b).shape), np.einsum("kj,ji", a, b).shape
assert shape == right, f"the shape should be {right}, and is {shape}"
