"""Other values for a weight or buffer. They keep its sign if it has only one, as a variance does, and its zeros."""

import math

import numpy as np
from numpy.random import Generator

from dlconform._compare.function import size_of
from dlconform._compare.jitter import signed_noise
from dlconform._model.dtypes import is_float, stored_like
from dlconform._model.graph import Array

_LEAST_SIZE = 0.05
# About one step of bfloat16. It also rounds enough weights otherwise to show the noise of int8, float8 and int4.
_JITTER = 2.0**-7


def redrawn(old: Array, rng: Generator, strength: float = 1.0) -> Array:
    """Values as after long training, and of the same size, so that a deep network neither dies nor overflows."""
    if not is_float(old):
        return old
    if not old.any():
        if old.ndim < 2:
            return stored_like(strength * rng.uniform(0.05, 0.25, old.shape), old)
        return stored_like(strength * _normal(rng, old) / math.sqrt(4 * max(old.shape)), old)
    if sign_of(old):
        return _kept(old * (1 + strength * rng.uniform(-0.3, 0.3, old.shape)), old)
    share = strength / 2
    return _kept(old * math.sqrt(1 - share**2) + share * size_of(old) * _normal(rng, old), old)


def enlarged(old: Array) -> Array:
    """A matrix that passes a signal on at its own size. Those of new models are so small that attention is idle."""
    if not is_float(old) or old.ndim < 2 or not (size := size_of(old)):
        return old
    inputs = max(old.shape) if old.ndim == 2 else old.size / min(old.shape[0], old.shape[-1])
    return stored_like(old * max(1.0, 1 / math.sqrt(inputs) / size), old)


def moved(old: Array, rng: Generator, amplitude: float) -> Array:
    """Values that lie further away as `amplitude` grows."""
    if not is_float(old):
        return np.roll(old, 1)
    size = 0.7 * amplitude * max(size_of(old), _LEAST_SIZE if old.ndim < 2 else 0.0)
    step = signed_noise(rng, old.shape)
    step = sign * np.abs(step) if (sign := sign_of(old)) else step
    return _kept(old + size * step, old)


def jittered(old: Array, rng: Generator) -> Array:
    if not is_float(old):
        return old
    return _kept(old * (1 + _JITTER * signed_noise(rng, old.shape)), old)


def sign_of(values: Array) -> int:
    """0 if there are both."""
    return 1 if (values >= 0).all() else -1 if (values <= 0).all() else 0


def _normal(rng: Generator, like: Array) -> Array:
    return np.asarray(rng.standard_normal(like.shape, np.float32))


def _kept(new: Array, old: Array) -> Array:
    """Zeros among other values are meant, as in a pruned weight or a padding row."""
    return stored_like(np.where(np.isfinite(old) & (old != 0), new, old), old)
