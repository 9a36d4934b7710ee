"""The cases of an operator in integer and Boolean dtypes, and their values."""

import functools
import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from dlconform._cases.builder import Blueprint
from dlconform._cases.variants import PLAIN, Variant
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import DTYPE_TABLE, INTEGRAL, SIGNED, is_float
from dlconform._model.graph import Array, Shape
from dlconform._model.inputs import Domain
from dlconform._model.samples import Sample
from dlconform._oracle.evaluation import forward
from dlconform._oracle.registry import Subject
from dlconform._oracle.undefined import undefined_elements

# What even a slow target gets: the widest type, and the narrowest without a sign.
_EARLY = ("int64", "uint8", "bool")
_RARE = ("int16", "uint16", "uint32")
# Enough elements for a vector loop over bytes and its tail, and few enough to be quick.
_VECTOR_SIZES = range(128, 4096)
# Shares of a type's digits. Sums, products of two, of three and of many fit below one or another.
_SCALES = (1, 0.95, 0.85, 0.7, 0.48, 0.32, 0.24, 0.15, 0.08, 0.04)


def _extremes(values: Array, position: int, rng: Generator) -> Array:
    """The ends of the range, and the first integers that narrower integers and the floats cannot hold."""
    kind = DTYPE_TABLE[values.dtype.name]
    edges = [sign * (2**bits + 1) for bits in (53, 24, 32, 31, 16, 15, 8, 7) for sign in (1, -1)]
    # Only the first input has -1. The least integer divided by it is undefined, and ends an x86 process.
    marks = [kind.least, kind.largest, 0, 1, kind.largest - 1, kind.least + 1, 2 if position else -1, *edges]
    held = np.array([mark for mark in marks if kind.least <= mark <= kind.largest], values.dtype)
    cycle = np.resize(held, values.size)
    return (rng.permutation(cycle) if position else cycle).reshape(values.shape)


EXTREMES = Variant("extremes", values=_extremes)


def integer_cases(subject: Subject, base: Sample, is_key: bool) -> Iterator[tuple[str, Variant, int]]:
    """The dtype, variant and tier of each integer or Boolean case of a sample, but for its case in `subject.dtype`."""
    dtypes = [dtype for dtype in INTEGRAL if dtype in subject.dtypes]
    if not (dtypes and _fits(base)):
        return
    first, vectorized = _leading_samples(subject)
    for dtype in dtypes:
        if base is first:
            tier = 1 if dtype in _EARLY else 3 if vectorized is None and dtype not in _RARE else 4
        elif base is vectorized:
            tier = 4 if dtype in _RARE else 3
        elif is_key or dtype == dtypes[0]:
            tier = 3 if is_key and dtype == dtypes[0] else 4
        else:
            continue
        if dtype != subject.dtype:
            yield dtype, PLAIN, tier
        if dtype != "bool" and base in (first, vectorized):
            yield dtype, EXTREMES, 3 if base is (vectorized or first) and dtype in _EARLY else 4


def _fits(base: Sample) -> bool:
    """Whether integers can stand for its floats: no input has a structure, and no attribute is a float or a mean."""
    domains = [spec.domain for spec in base.inputs if spec and spec.differentiable]
    has_floats = any(isinstance(value, float) or value == "mean" for value in base.attrs.values())
    return bool(domains) and not (base.dtypes or has_floats) and all(each.allows or each.confine for each in domains)


@functools.cache
def _leading_samples(subject: Subject) -> tuple[Sample, Sample | None]:
    """Of those that fit: the first, and the first that is long enough for vector loops."""
    fitting = [base for base in subject.samples if _fits(base)]
    sizes = {base: max(math.prod(spec.shape) for spec in base.inputs if spec) for base in fitting}
    return fitting[0], next((base for base in fitting if sizes[base] in _VECTOR_SIZES), None)


def draw_integers(blueprint: Blueprint, dtype: str, variant: Variant, rng: Generator, fixed: Generator) -> Tensors:
    """Every leaf, with integers of `dtype` for floats.

    They are as large as they can be while the results fit, and a variant changes as many of them as it then can.
    """
    domains = {name: spec.domain for name, spec in blueprint.leaves.items()}
    ordinary = {
        name: np.asarray(domain.draw(rng if domain.seeded else fixed, blueprint.leaves[name].shape))
        for name, domain in domains.items()
    }
    operands = [name for name, spec in blueprint.leaves.items() if spec.differentiable and is_float(ordinary[name])]
    best, most = ordinary, (-1.0, False)
    for scale in _SCALES:
        digits = max(1, int(scale * DTYPE_TABLE[dtype].digits))
        leaves, anchors = dict(ordinary), rng.integers(2 ** (digits - 1), 2**digits, 2, np.uint64).tolist()
        for position, name in enumerate(operands):
            values, negative = (_sizes(rng, ordinary[name].shape, dtype, anchor) for anchor in anchors)
            if dtype in SIGNED:
                values = np.where(rng.random(values.shape) < 1 / 3, -negative, values)
            if variant.values:
                values = np.where(rng.random(values.shape) < scale, variant.values(values, position, fixed), values)
            leaves[name] = _confined(values, ordinary[name], domains[name])
        if dtype == "bool" or not operands:
            return leaves
        if (worth := _worth(blueprint, leaves, dtype)) > most:
            best, most = leaves, worth
        if all(worth):
            break
    return best


def _sizes(rng: Generator, shape: Shape, dtype: str, anchor: int) -> Array:
    """Half are neighbours just below `anchor`, which rounding would confuse. The others have any length up to it."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    near = np.uint64(anchor) - rng.integers(0, min(3, anchor), shape, np.uint64)
    spread = rng.integers(0, anchor, shape, np.uint64, True) >> rng.integers(0, anchor.bit_length(), shape, np.uint64)
    return np.asarray(np.where(rng.random(shape) < 0.5, near, spread), dtype)


def _confined(values: Array, ordinary: Array, domain: Domain) -> Array:
    """Values that the domain does not allow give way to its `ordinary` floats, rounded away from zero."""
    if domain.confine or not domain.allows:
        return np.asarray(domain.confine(values) if domain.confine else values)
    kind, whole = DTYPE_TABLE[values.dtype.name], np.ceil(np.abs(ordinary))
    for other in (whole, np.copysign(whole, ordinary)):
        values = np.where(domain.allows(values), values, np.clip(other, kind.least, kind.largest).astype(values.dtype))
    return values


def _worth(blueprint: Blueprint, leaves: Tensors, dtype: str) -> tuple[float, bool]:
    """How many binary digits the results that `dtype` holds have in all, and whether none overflows."""
    values = forward(blueprint.graph, leaves)
    undefined, digits, overflows = undefined_elements(blueprint.graph, values), 0.0, False
    for name in blueprint.graph.outputs:
        fits = DTYPE_TABLE[dtype].holds(values[name] * 1) & ~undefined.get(name, np.False_)
        digits += float(np.log2(1 + np.abs(values[name][fits].astype(np.float64))).sum())
        overflows |= not fits.all()
    return digits, not overflows
