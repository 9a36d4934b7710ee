"""What the oracle's own formulas lose in single precision. docs/method.md has the reasoning.

Jitter moves two terms that cancel exactly by the same amount, as in the gradient of x / x, and misses their rounding.
The catalog's samples avoid such terms or declare them as slack. A generated program may have them anywhere,
and so may a second derivative.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive
from autograd.tracer import getval
from numpy.random import Generator

from dlconform._compare.jitter import signed_noise
from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.dtypes import UNIT_ROUNDOFF, is_float, round_to, widen
from dlconform._oracle.evaluation import evaluate

Evaluation = tuple[Tensors, Tensors]
_TRIALS = 12
_STEP = 2.0**-16
"""Far enough for other roundings, and near enough for terms of the same size."""

_single = primitive(lambda value, dither: np.asarray(value, np.float32))
# The gradients from a value's readers may be added in any order, so two that cancel must not round alike.
defvjp(_single, lambda ans, value, dither: lambda g: _single(g * dither, dither))


def in_both_precisions(concrete: ConcreteCase) -> Iterator[tuple[Evaluation, Evaluation]]:
    """At some points near the case's own, its evaluation in float64 and in float32."""
    rng = np.random.default_rng(0)
    for _ in range(_TRIALS):
        leaves = {
            name: widen(round_to(x * (1 + _STEP * signed_noise(rng, x.shape, 0.0)), "float32")) if is_float(x) else x
            for name, x in concrete.leaves.items()
        }
        yield evaluate(concrete, leaves), evaluate(concrete, leaves, hold=functools.partial(_in_single, rng))


def _in_single(rng: Generator, value: Any) -> Any:
    if value is None or not is_float(np.asarray(getval(value))):
        return value
    return _single(value, 1 + UNIT_ROUNDOFF["float32"] * signed_noise(rng, np.shape(value)))
