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

from dlconform._cases.dimensions import is_elementwise
from dlconform._compare.jitter import signed_noise
from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.dtypes import UNIT_ROUNDOFF, is_float, round_to, widen
from dlconform._model.graph import Array
from dlconform._oracle.evaluation import evaluate
from dlconform._oracle.registry import Subject

Evaluation = tuple[Tensors, Tensors]
_TRIALS = 12
_STEP = 2.0**-16
"""Far enough for other roundings, and near enough for terms of the same size."""

_single = primitive(lambda value, dither: np.asarray(value, np.float32))
# The gradients from a value's readers may be added in any order, so two that cancel must not round alike.
defvjp(_single, lambda ans, value, dither: lambda g: _single(g * dither, dither))


def in_both_precisions(concrete: ConcreteCase, tail: float) -> Iterator[tuple[Evaluation, Evaluation]]:
    """At some points near the case's own, its evaluation in float64 and in float32.

    An activation's usual formula may cancel where the oracle's does not, as 1 + tanh(z) does in GELU. Its output loses
    `tail` roundings of min(|x|, 1).
    """
    rng = np.random.default_rng(0)
    in_its_tail, in_single = functools.partial(_in_its_tail, rng, tail), functools.partial(_in_single, rng)
    for _ in range(_TRIALS):
        leaves = {
            name: widen(round_to(x * (1 + _STEP * signed_noise(rng, x.shape, 0.0)), "float32")) if is_float(x) else x
            for name, x in concrete.leaves.items()
        }
        yield evaluate(concrete, leaves), evaluate(concrete, leaves, in_its_tail, in_single)


def _in_its_tail(rng: Generator, roundings: float, subject: Subject, value: Any, inputs: list[Any]) -> Any:
    if subject.ieee or len(inputs) > 1 or not (is_float(np.asarray(getval(value))) and is_elementwise(subject)):
        return value
    terms = np.fmin(np.abs(getval(inputs[0])), 1) * (getval(value) != 0)
    return value + np.float32(roundings * _rounding(rng, value) * terms)


def _in_single(rng: Generator, value: Any) -> Any:
    if value is None or not is_float(np.asarray(getval(value))):
        return value
    return _single(value, 1 + _rounding(rng, value))


def _rounding(rng: Generator, like: Any) -> Array:
    return UNIT_ROUNDOFF["float32"] * signed_noise(rng, np.shape(like))
