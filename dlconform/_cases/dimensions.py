"""Learns from an operator's reference which axes of a sample can change their size, and which never mix."""

import functools
import itertools
import math
import tracemalloc
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from dlconform._cases.builder import blueprint
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import is_float
from dlconform._model.graph import Array, Shape
from dlconform._model.inputs import Input, indices
from dlconform._model.samples import Sample
from dlconform._oracle.evaluation import forward
from dlconform._oracle.footprint import Footprint, footprint
from dlconform._oracle.registry import Subject

_PROBE = 11
_KEPT = np.isin(np.arange(_PROBE), (0, 1, 4, 6, 9))
"""Slices that keep their values while the others are drawn anew. No shift or reversal maps them onto themselves."""
_LONG_PROBES = (47, 95)
_MEMORY_PROBE = 4095
Axis = tuple[Shape, int]
"""An axis of all the inputs that have this shape."""


@dataclass(frozen=True)
class Dimension:
    """Axes that must have one size, such as the columns of a left factor and the rows of a right one."""

    axes: frozenset[Axis]
    size: int
    step: int = 1
    """Every legal size is a multiple of this."""
    is_indexed: bool = False
    """Whether integer inputs point into it, and so must reach further when it grows."""
    is_batch: bool = False
    """Whether each slice of the outputs depends on the same slice of the inputs alone."""

    def fitting(self, size: int) -> int:
        return -(-size // self.step) * self.step

    @property
    def is_square(self) -> bool:
        return len({shape for shape, _ in self.axes}) < len(self.axes)

    def axis_of(self, shape: Shape) -> int | None:
        return next((axis for other, axis in sorted(self.axes) if other == shape), None)


def resized(base: Sample, sizes: Mapping[Dimension, int]) -> Sample:
    def grown(spec: Input) -> Input:
        shape, span = list(spec.shape), spec.domain.span
        for dimension, size in sizes.items():
            for axis in (axis for other, axis in dimension.axes if other == spec.shape):
                shape[axis] = size
            if dimension.is_indexed and span and span.stop == dimension.size:
                spec = replace(spec, domain=indices(size, low=-size if span.start < 0 else span.start).domain)
        return replace(spec, shape=tuple(shape))

    return replace(base, inputs=tuple(spec and grown(spec) for spec in base.inputs), varied=False)


def reshaped(base: Sample, shape: Shape) -> Sample:
    """An element-wise operator's sample, with every input but the scalars in another shape."""
    inputs = tuple(replace(spec, shape=shape) if spec and spec.shape else spec for spec in base.inputs)
    return replace(base, inputs=inputs, varied=False)


@functools.cache
def is_elementwise(subject: Subject) -> bool:
    """Whether shuffling the elements of the first sample's inputs shuffles those of the outputs alike."""
    base = subject.samples[0]
    shapes = {spec.shape for spec in base.inputs if spec and spec.shape}
    if len(shapes) != 1 or (size := math.prod(*shapes)) < 4 or not (found := _run(subject, base)):
        return False
    order, (leaves, outputs) = np.random.default_rng(0).permutation(size), found
    shuffled = {name: values.ravel()[order] if values.ndim else values for name, values in leaves.items()}
    again = _run(subject, reshaped(base, (size,)), shuffled)
    return again is not None and all(
        one.shape in shapes and _same(one.ravel()[order], other) for one, other in zip(outputs, again[1], strict=True)
    )


@functools.cache
def dimensions_of(subject: Subject, base: Sample) -> tuple[Dimension, ...]:
    """Each is the smallest set of axes with which the reference takes another size."""
    shapes = dict.fromkeys(spec.shape for spec in base.inputs if spec)
    left = [(shape, axis) for shape in shapes for axis in range(len(shape)) if shape[axis] > 1]
    found = []
    while left:
        first = left.pop(0)
        for candidate in _candidates(base, first, left):
            size = _PROBE * candidate.step
            probe = resized(base, {candidate: size})
            if (probed := _run(subject, probe)) and (candidate.is_indexed or _reads_all(subject, probe, size, *probed)):
                found.append(replace(candidate, is_batch=_keeps_slices_apart(subject, base, candidate, *probed)))
                left = [axis for axis in left if axis not in candidate.axes]
                break
    return tuple(found)


def runs(subject: Subject, base: Sample) -> bool:
    return _run(subject, base) is not None


def takes(subject: Subject, base: Sample) -> bool:
    """Whether the reference gives finite numbers for the sample."""
    found = _run(subject, base)
    return found is not None and all(np.isfinite(values).all() for values in found[1])


def elements_per_slice(subject: Subject, base: Sample, sizes: Mapping[Dimension, int], long: Dimension) -> float:
    """How many elements the inputs and outputs, or an array between them, hold for each one along `long`.

    Infinite if the reference could not keep up: it loops over the axis in Python, or builds a square matrix of it.
    """
    probes = [resized(base, {**sizes, long: long.fitting(size)}) for size in _LONG_PROBES]
    if not (found := _run(subject, probes[1])):
        return math.inf
    short, double = _footprints(subject, probes)
    if _loops(short, double) or double.largest > 3 * short.largest:
        return math.inf
    if _peak_bytes(subject, resized(base, {**sizes, long: long.fitting(_MEMORY_PROBE)})) > _MEMORY_PROBE**2:
        return math.inf
    elements = sum(values.size for values in (*found[0].values(), *found[1]))
    return max(elements, double.largest) / long.fitting(_LONG_PROBES[1])


def is_looped(subject: Subject, base: Sample, sizes: Mapping[Dimension, int], long: Dimension) -> bool:
    """Whether the reference takes one step after another along `long`, as through time."""
    return _loops(*_footprints(subject, [resized(base, {**sizes, long: long.fitting(n)}) for n in _LONG_PROBES]))


def _loops(short: Footprint, double: Footprint) -> bool:
    return double.steps - short.steps >= _LONG_PROBES[0]


def _footprints(subject: Subject, probes: list[Sample]) -> list[Footprint]:
    node = blueprint(subject, probes[0]).graph.nodes[0]
    return [footprint(node, _draw(subject, probe), probe.training) for probe in probes]


def _peak_bytes(subject: Subject, base: Sample) -> int:
    """This also sees a square matrix that the reference makes of sizes alone, such as a mask."""
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    _run(subject, base)
    peak = tracemalloc.get_traced_memory()[1]
    if not was_tracing:
        tracemalloc.stop()
    return peak - before


def _candidates(base: Sample, first: Axis, others: list[Axis]) -> Iterator[Dimension]:
    size = first[0][first[1]]
    alike = [(shape, axis) for shape, axis in others if shape[axis] == size]
    spans = {spec.domain.span.stop for spec in base.inputs if spec and spec.domain.span}
    # NumPy takes indices and masks that are shorter than their tensor, and a framework does not.
    tied = {spec.shape for spec in base.inputs if spec and not spec.domain.seeded and size in spec.shape}
    for count in range(min(len(alike), 3) + 1):
        for step, chosen in itertools.product((1, size), itertools.combinations(alike, count)):
            for is_indexed in (True, False) if size in spans else (False,):
                if is_indexed or tied <= {shape for shape, _ in (first, *chosen)}:
                    yield Dimension(frozenset({first, *chosen}), size, step, is_indexed)


def _reads_all(subject: Subject, probe: Sample, size: int, leaves: Tensors, outputs: list[Array]) -> bool:
    """A reference that slices its input takes one that is too large, which a framework refuses."""
    if subject.exact or not all(map(is_float, outputs)):
        return True
    grown = [name for name, values in leaves.items() if size in values.shape and is_float(values)]
    other = _draw(subject, probe, seed=1)
    far_end = {name: _mixed(leaves[name], other[name], np.arange(size) < size - 3) for name in grown}
    again = _run(subject, probe, leaves | far_end)
    return not (grown and again and all(map(_same, outputs, again[1])))


def _mixed(one: Array, other: Array, kept: Array) -> Array:
    """The `kept` slices of one array and the rest of the other, along the axis of that length."""
    return np.where(kept.reshape(-1, *[1] * (one.ndim - 1 - one.shape.index(len(kept)))), one, other)


def _keeps_slices_apart(
    subject: Subject, base: Sample, dimension: Dimension, leaves: Tensors, outputs: list[Array]
) -> bool:
    if dimension.step > 1 or dimension.is_indexed or any(values.shape.count(_PROBE) != 1 for values in outputs):
        return False
    probe = resized(base, {dimension: _PROBE})
    others = _draw(subject, probe, seed=1).items()
    again = _run(subject, probe, leaves | {k: _mixed(leaves[k], x, _KEPT) for k, x in others if _PROBE in x.shape})
    return again is not None and all(
        _same(*(each.compress(_KEPT, one.shape.index(_PROBE)) for each in (one, other)))
        for one, other in zip(outputs, again[1], strict=True)
    )


def _draw(subject: Subject, base: Sample, seed: int = 0) -> Tensors:
    rng, specs = np.random.default_rng(seed), blueprint(subject, base).leaves
    return {name: np.asarray(spec.domain.draw(rng, spec.shape)).reshape(spec.shape) for name, spec in specs.items()}


def _run(subject: Subject, base: Sample, leaves: Tensors | None = None) -> tuple[Tensors, list[Array]] | None:
    """The inputs and the outputs. None if the reference does not take the sample."""
    graph = blueprint(subject, base).graph
    try:
        leaves = _draw(subject, base) if leaves is None else leaves
        values = forward(graph, leaves, training=base.training)
    except Exception:  # a reference has no checks of its own, so a shape that does not fit may raise anything
        return None
    outputs = [values[name] for name in graph.outputs]
    return (leaves, outputs) if all(each.size for each in outputs) else None


def _same(one: Array, other: Array) -> bool:
    return one.shape == other.shape and bool(np.allclose(one, other, rtol=1e-12, atol=1e-14, equal_nan=True))
