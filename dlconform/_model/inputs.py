"""Describes an input without fixing its values: a shape, and the domain that the values come from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from dlconform._model.graph import Array, Shape


@dataclass(frozen=True)
class Domain:
    """Where an input's values may lie."""

    name: str
    """Shown in case ids. Empty for all real numbers."""
    draw: Callable[[Generator, Shape], Array]
    allows: Callable[[Array], Array] | None = None
    """Which single values are legal. None where elements depend on each other, so that no variant may change them."""
    seeded: bool = True
    """False for indices and masks, which shape a case: it must meet the same code path under every seed."""
    tangent: Callable[[Array], Array] = lambda direction: direction
    """Turns any direction into one that stays in the domain, as a symmetric matrix's must."""
    confine: Callable[[Array], Array] | None = None
    """Turns any integers into legal ones of their dtype, where `allows` cannot say how: by sorting them, for one."""
    span: range | None = None
    """The values of indices."""


@dataclass(frozen=True)
class Input:
    shape: Shape
    domain: Domain
    differentiable: bool = True

    def __str__(self) -> str:
        size = "x".join(map(str, self.shape)) or "scalar"
        return f"{size}:{self.domain.name}" if self.domain.name else size


REAL = Domain("", lambda rng, shape: rng.standard_normal(shape), np.isfinite)


def real(*shape: int) -> Input:
    return Input(shape, REAL)


def between(low: float, high: float, *shape: int, closed: bool = False) -> Input:
    """Values in an interval, either end of which may be infinite. Ordinary draws keep away from the ends."""
    if np.isinf(low) or np.isinf(high):
        start, stop = (low + 0.3, low + 2.5) if np.isinf(high) else (high - 2.5, high - 0.3)
    else:
        start, stop = low + (high - low) / 10, high - (high - low) / 10

    def allows(values: Array) -> Array:
        return (values >= low) & (values <= high) if closed else (values > low) & (values < high)

    return Input(shape, Domain(f"{low:g}..{high:g}", lambda rng, size: rng.uniform(start, stop, size), allows))


def positive(*shape: int) -> Input:
    return Input(shape, replace(between(0, np.inf).domain, name="positive"))


def nonzero(*shape: int) -> Input:
    def draw(rng: Generator, size: Shape) -> Array:
        return np.asarray(rng.uniform(0.3, 2.5, size) * rng.choice([-1, 1], size))

    return Input(shape, Domain("nonzero", draw, lambda values: values != 0))


def drawn(name: str, draw: Callable[[Generator, Shape], Array], *shape: int) -> Input:
    """Floats with a structure, such as a positive definite matrix or rows that sum to one."""
    return Input(shape, Domain(name, draw))


def pattern(name: str, draw: Callable[[Generator, Shape], Array], *shape: int) -> Input:
    """Integers or booleans, the same under every seed."""
    return Input(shape, Domain(name, draw, seeded=False), differentiable=False)


def indices(high: int, *shape: int, low: int = 0) -> Input:
    """Integers from `low` to below `high`. The last repeats the first."""

    def draw(rng: Generator, size: Shape) -> Array:
        values = np.array(rng.integers(low, high, size))
        values.flat[-1:] = values.flat[:1]
        return values

    domain = Domain(f"int{low}..{high - 1}", draw, seeded=False, span=range(low, high))
    return Input(shape, domain, differentiable=False)


def mask(*shape: int) -> Input:
    """Booleans, with at least one True along the last axis."""

    def draw(rng: Generator, size: Shape) -> Array:
        values = np.array(rng.random(size) < 0.6)
        if values.ndim:
            values[..., :1] |= ~values.any(axis=-1, keepdims=True)
        return values

    return pattern("mask", draw, *shape)


def given(values: Any) -> Input:
    """These very values, never differentiated."""
    array = np.array(values)
    name = "_".join(f"{value:g}" for value in array.ravel()[:12].tolist())
    return pattern(name, lambda rng, size: array.copy(), *array.shape)


def constant(spec: Input) -> Input:
    """A floating-point input that has no gradient, such as class weights or running statistics."""
    return replace(spec, differentiable=False)
