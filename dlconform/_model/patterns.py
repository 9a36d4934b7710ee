"""Values that a script can state in a few words, however many they are. NumPy only, Python 3.8."""

from __future__ import annotations

import math

import numpy as np

from dlconform._model.graph import Array, Shape

LONGEST_LIST = 12
"""A tensor of more elements than this is hard to read as a list."""


def wave(shape: Shape) -> Array:
    """Distinct values of both signs, none of them zero."""
    return np.sin(np.arange(math.prod(shape)) + 1).reshape(shape)


def wave_source(shape: Shape) -> str:
    return f"np.sin(np.arange({math.prod(shape)}) + 1)" + (f".reshape{shape}" if len(shape) > 1 else "")
