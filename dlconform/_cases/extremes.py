"""Variants with values at the ends of a format: NaN, infinities, signed zeros, subnormals, and the whole range."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.random import Generator

from dlconform._cases.builder import Blueprint
from dlconform._cases.dimensions import dimensions_of, is_elementwise, reshaped
from dlconform._cases.variants import NON_FINITE_VARIANTS, ValueRule, Variant
from dlconform._model.concrete import OUTLIER, Extreme
from dlconform._model.dtypes import LARGEST, SMALLEST_NORMAL, UNIT_ROUNDOFF
from dlconform._model.graph import Array
from dlconform._model.samples import Sample
from dlconform._oracle.registry import Subject


def extreme_variants(subject: Subject, base: Sample, blueprint: Blueprint, dtype: str) -> Iterator[Variant]:
    free = [name for name, spec in blueprint.leaves.items() if spec.domain.allows and spec.differentiable]
    if not free:
        return
    if is_elementwise(subject):
        specials = {"nan": math.nan, "inf": math.inf, "signed-zeros": 0.0}
        if free[1:]:  # a sweep has these for one input
            specials["subnormal"] = SMALLEST_NORMAL[dtype] / 8
            # In a formula of several steps, which of them overflow depends on their order.
            specials |= {"huge": 0.75 * LARGEST[dtype]} if subject.ieee or subject.exact else {}
        yield from (Variant(name, values=_paired(x), extreme=Extreme.VALUES) for name, x in specials.items())
        return
    for position, name in enumerate(free):
        for variant in NON_FINITE_VARIANTS[: 1 if position else None]:
            assert variant.values
            yield Variant(f"{variant.name}:{name}", values=_only(position, variant.values), extreme=Extreme.VALUES)
    shapes = [blueprint.leaves[name].shape for name in free]
    for dimension in [each for each in dimensions_of(subject, base) if each.is_batch and each.size > 1][:1]:
        axes = [dimension.axis_of(shape) for shape in shapes]
        for name, change in (("nan", lambda x: x * math.nan), ("large", lambda x: OUTLIER * (x + np.sign(x)))):
            if axes[0] is not None:
                yield Variant(f"other-rows:{name}", values=_in_other_rows(axes, change), extreme=Extreme.ROWS)


def swept(subject: Subject, base: Sample, dtype: str) -> tuple[Sample, Variant] | None:
    """For a function of one element: every finite value of a half type, or a dense sweep of a wider one."""
    specs = [spec for spec in base.inputs if spec]
    if len(specs) != 1 or not (specs[0].differentiable and specs[0].domain.allows and is_elementwise(subject)):
        return None
    values = _sweep(dtype)
    variant = Variant("sweep", values=lambda ordinary, position, rng: values, extreme=Extreme.VALUES, resizes=True)
    return reshaped(base, values.shape), variant


@functools.cache
def _sweep(dtype: str) -> Array:
    """The same at every seed, in ascending order, so that a faulty branch is one run of elements."""
    if dtype in ("float16", "bfloat16"):
        bits = np.arange(2**15, dtype=np.uint32)
        halves = bits.astype(np.uint16).view(np.float16) if dtype == "float16" else (bits << 16).view(np.float32)
        sizes = halves[np.isfinite(halves)].astype(np.float64)
    else:
        least, largest = SMALLEST_NORMAL[dtype] * (2 * UNIT_ROUNDOFF[dtype]), LARGEST[dtype]
        everywhere = np.geomspace(least, largest / 2, 2046)
        # Approximations change their branch at moderate sizes, and exponentials overflow near log(largest).
        moderate, exponents = np.geomspace(2.0**-10, 32, 4096), np.linspace(0, 1.2 * math.log(largest), 2048)
        sizes = np.sort(np.concatenate([everywhere, moderate, exponents, [0.75 * largest, largest]]))
    return np.concatenate([-sizes[::-1], sizes])


def _paired(special: float) -> ValueRule:
    """Each input meets each of the special value, its negative and ordinary values in the next input."""

    def rule(values: Array, position: int, rng: Generator) -> Array:
        turn = (np.arange(values.size) // (1, 4, 3)[position % 3] % 4).reshape(values.shape)
        return np.select([turn == 1, turn == 3], [special, -special], values)

    return rule


def _only(chosen: int, rule: ValueRule) -> ValueRule:
    return lambda values, position, rng: rule(values, position, rng) if position == chosen else values


def _in_other_rows(axes: Sequence[int | None], change: Callable[[Array], Array]) -> ValueRule:
    """Changes all but the last row of each input that has the batch axis."""

    def rule(values: Array, position: int, rng: Generator) -> Array:
        changed, axis = np.array(values), axes[position]
        if axis is not None:
            rows = np.moveaxis(changed, axis, 0)
            rows[:-1] = change(rows[:-1])
        return changed

    return rule
