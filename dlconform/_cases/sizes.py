"""Derives samples of the sizes at which libraries switch kernels: aligned widths, their neighbours, and long axes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from dlconform._cases.dimensions import (
    Dimension,
    dimensions_of,
    elements_per_slice,
    is_elementwise,
    is_looped,
    reshaped,
    resized,
    runs,
    takes,
)
from dlconform._model.samples import Sample, with_traits
from dlconform._oracle.registry import Subject

HALVES = ("float16", "bfloat16")
_WIDTHS = {64: (), 127: (), 128: HALVES, 129: (), 4096: HALVES}
"""Each with its dtypes besides float32. Tensor cores take the half types, whose long sums need a wider accumulator."""
LONG = 2**16 + 3
"""Past the last block of a launch grid."""
LONGER = 2**20 + 3
"""Past the length at which sums and scans split into stages."""
_MOST_ELEMENTS = 2_300_000
"""Of a derived sample's inputs and outputs together."""
_ALWAYS_CHEAP = 129


class Sized(NamedTuple):
    sample: Sample
    dtypes: tuple[str, ...] = ()
    """Besides float32."""
    is_routine: bool = True
    """False for one that is slow and seldom reaches another kernel."""


def sized_samples(subject: Subject, base: Sample) -> Iterator[Sized]:
    """`base` with one dimension at a time resized, while the others stay tiny."""
    if base.fixed_size:
        return
    if not is_elementwise(subject):
        for dimension in dimensions_of(subject, base):
            # A factorization's rounding grows with the matrix, in a way that no budget here follows.
            yield from () if dimension.is_square else _along(subject, base, dimension)
    elif base is subject.samples[0]:
        yield from (Sized(with_traits(reshaped(base, (2, n)), "aligned"), dtypes) for n, dtypes in _WIDTHS.items())
        yield from (Sized(with_traits(reshaped(base, (n,)), "long-axis"), (), n == LONG) for n in (LONG, LONGER))


def _along(subject: Subject, base: Sample, dimension: Dimension) -> Iterator[Sized]:
    single = _tiny(subject, base, dimension)
    # A second row, so that a product is no dot product and a wrong offset between rows shows.
    double = single | {each: 2 for each in [each for each in single if each.is_batch][-2:] if not dimension.is_batch}
    per_slice = elements_per_slice(subject, base, single, dimension)

    def at(size: int, others: dict[Dimension, int], trait: str) -> Sample:
        return with_traits(resized(base, others | {dimension: dimension.fitting(size)}), trait)

    # A reference may take an axis only up to some length, as a mask that may be shorter than its tensor.
    if math.isinf(per_slice) and not runs(subject, at(_ALWAYS_CHEAP, {}, "aligned")):
        return
    main = _main(subject, base)
    if not dimension.is_batch or any(axis == len(shape) - 1 for shape, axis in dimension.axes):
        # No vector runs along steps in time, so one width is enough there for a routine run.
        in_steps = math.isinf(per_slice) and is_looped(subject, base, single, dimension)
        for width, halves in _WIDTHS.items():
            if width % dimension.step == 0 and (width <= _ALWAYS_CHEAP or math.isfinite(per_slice)):
                others = {} if width <= _ALWAYS_CHEAP else double
                yield Sized(
                    at(width, others, "aligned"),
                    halves if main in (dimension, None) else (),
                    width == min(_WIDTHS) or not in_steps,
                )
    if per_slice * LONG <= _MOST_ELEMENTS:
        yield Sized(at(LONG, double if per_slice < 3 else single, "long-axis"))
    if per_slice * LONGER <= _MOST_ELEMENTS:
        only_moves = subject.exact and per_slice > 1.5
        yield Sized(at(LONGER, single, "long-axis"), (), dimension == main and not only_moves)


def _mixing(subject: Subject, base: Sample) -> list[Dimension]:
    """The first input's dimensions along which elements are combined."""
    first = next(spec.shape for spec in base.inputs if spec)
    return [each for each in dimensions_of(subject, base) if not each.is_batch and each.axis_of(first) is not None]


def _main(subject: Subject, base: Sample) -> Dimension | None:
    """The dimension that the operator is most likely about, such as a loss's classes."""
    return max(_mixing(subject, base)[::-1], key=lambda each: each.size, default=None)


def _tiny(subject: Subject, base: Sample, long: Dimension) -> dict[Dimension, int]:
    """Sizes for the other dimensions. The main one keeps three elements, so that there is something to combine."""
    sizes = {each: 1 for each in dimensions_of(subject, base) if each.is_batch and each != long}
    least = {each: 3 if each == _main(subject, base) else 1 for each in _mixing(subject, base) if each != long}
    tries = (
        sizes | {each: min(each.size, each.fitting(max(size, floor))) for each, size in least.items()}
        for floor in (1, 2)
    )
    return next((each for each in (*tries, sizes) if takes(subject, resized(base, each))), {})
