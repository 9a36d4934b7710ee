"""Finds where a function has no derivative, and which subgradients are valid there, by probing around the point."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dlconform._compare.jitter import rms
from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.dtypes import widen
from dlconform._model.graph import Array
from dlconform._oracle.evaluation import evaluate

_STEP = 2.0**-40
# Far above what a step changes on a smooth function, far below any real jump.
_JUMP = 2.0**-20
_MOST_TIES = 64
_DIRECTIONS = 3


@dataclass(frozen=True)
class Subgradients:
    """The valid gradients of one leaf."""

    kinked: Array
    low: Array
    high: Array
    totals: list[tuple[Array, float]]
    """Groups of tied elements by their flat indices, and the sum that they must share out."""


class Noise(NamedTuple):
    """Per element, for gradients that a framework computed in its own dtype."""

    rounding: Array
    jump: Array
    """The least change that counts as a kink."""


def either_side(concrete: ConcreteCase, seed: int = 0) -> tuple[Tensors, Tensors]:
    """The gradients a tiny step to one side of the point, and to the other."""
    rng = np.random.default_rng(seed)
    leaves = concrete.leaves
    offsets = {
        name: rng.uniform(1, 2, leaves[name].shape) * rng.choice([-1, 1], leaves[name].shape)
        for name in concrete.call.wrt
    }
    one, other = (evaluate(concrete, _stepped(leaves, offsets, sign))[1] for sign in (1, -1))
    return one, other


def jumps(one: Array, other: Array) -> Array:
    size = np.nan_to_num(np.abs(one) + np.abs(other), posinf=0.0)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.abs(one - other) > _JUMP * (size + rms(size) + 1 / 16))


def without_second_derivative(concrete: ConcreteCase) -> Tensors:
    """By leaf, the elements at which the first or the second derivative jumps, or is not finite beside the point."""
    rough = {name: np.asarray(False) for name in concrete.call.wrt}
    for order in (replace(concrete, method="run"), concrete):
        point = evaluate(order)[1]
        for side in (side for seed in range(_DIRECTIONS) for side in either_side(order, seed)):
            rough = {name: rough[name] | jumps(point[name], side[name]) | ~np.isfinite(side[name]) for name in rough}
    return rough


def _every_rank(concrete: ConcreteCase) -> Iterator[Tensors]:
    """Offsets by which every element takes every rank among those of its magnitude, and so wins and loses each tie."""
    leaves, names = concrete.leaves, concrete.call.wrt
    flat = np.concatenate([leaves[name].ravel() for name in names])
    _, group, sizes = np.unique(np.abs(flat), return_inverse=True, return_counts=True)
    order = np.lexsort((np.random.default_rng(0).random(flat.size), group))
    rank = np.empty(flat.size, int)
    rank[order] = np.arange(flat.size) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    ends = np.cumsum([leaves[name].size for name in names])[:-1]
    for shift in range(sizes.max(initial=0)):
        steps = ((rank + shift) % sizes[group] - sizes[group] / 2 + 0.75) * np.where(flat < 0, -1, 1)
        yield {name: part.reshape(leaves[name].shape) for name, part in zip(names, np.split(steps, ends), strict=True)}


def ranks_matter(concrete: ConcreteCase) -> bool:
    """Whether the order of tied elements changes a gradient. `either_side` misses a median: it stays in the middle."""
    orders = list(itertools.islice(_every_rank(concrete), 2))
    if len(orders) < 2:
        return False
    one, other = (evaluate(concrete, _stepped(concrete.leaves, offsets, 1))[1] for offsets in orders)
    return any(jumps(one[name], other[name]).any() for name in one)


def subgradients(concrete: ConcreteCase) -> dict[str, Subgradients]:
    """By leaf. Each output may choose its own, so positive and negative cotangents are bounded separately."""
    leaves, names = concrete.leaves, concrete.call.wrt
    halves = [_with_cotangents(concrete, *limits) for limits in ((0, np.inf), (-np.inf, 0))]
    orders = list(_every_rank(concrete))
    # All to one side as well: otherwise half of a group of zeros is always positive, which passes for a fixed total.
    orders += [{name: np.abs(offset) for name, offset in offsets.items()} for offsets in orders[:1]]
    probes = [
        [evaluate(half, _stepped(leaves, offsets, sign))[1] for half in halves]
        for offsets in orders
        for sign in (1, -1)
    ]
    return {name: hull(leaves[name], np.array([[half[name] for half in probe] for probe in probes])) for name in names}


def hull(point: Array, probes: Array, noise: Noise | None = None) -> Subgradients:
    """The range of the gradients around `point`. A probe outside the domain holds NaN.

    `probes` is indexed by probe, part of the cotangent, and element. Without `noise` they are exact, and give each
    tied element every rank. With it they are a random few, of which the last two move all elements the same way.
    """
    low, high = (np.array(extreme.reduce(probes).sum(axis=0)) for extreme in (np.fmin, np.fmax))
    kinked = np.array(high - low > noise.jump) if noise else jumps(low, high)
    whole, totals = probes.sum(axis=1).reshape(len(probes), -1), []
    for members in _ties(point, kinked, among_all=bool(noise)):
        sums = whole[:, members].sum(axis=1)
        if noise:
            # Not every tied element has had every rank, so they share one range.
            ends = low.flat[members].min(), high.flat[members].max()
            low.flat[members], high.flat[members], kinked.flat[members] = *ends, True
            # Rounding leaves the tie unbroken in a few probes.
            usual = np.abs(sums - np.median(sums)) <= noise.rounding.flat[members].sum()
            if members.size > 1 and usual[-2:].all() and usual.mean() > 0.7:
                totals.append((members, float(np.median(sums))))
        elif np.ptp(sums) <= _JUMP * np.sum(high.flat[members] - low.flat[members]):
            totals.append((members, float(sums.mean())))
    return Subgradients(kinked, low, high, totals)


def _ties(point: Array, kinked: Array, among_all: bool) -> list[Array]:
    """For each value at a kink, the flat indices of the elements that have it: all, or only the kinked ones."""
    levels, counts = np.unique(point[kinked], return_counts=True)
    if among_all and point.size > 4096:
        levels = levels[np.argsort(-counts)][:_MOST_TIES]
    places = np.arange(point.size) if among_all else np.flatnonzero(kinked)
    places = places[np.argsort(point.flat[places], kind="stable")]
    starts, stops = (np.searchsorted(point.flat[places], levels, side) for side in ("left", "right"))
    return [places[start:stop] for start, stop in zip(starts, stops, strict=True)]


def _stepped(leaves: Tensors, offsets: Tensors, sign: int) -> Tensors:
    stepped = dict(leaves)
    for name, offset in offsets.items():
        value = leaves[name]
        stepped[name] = np.asarray(value + sign * _STEP * offset * np.where(value == 0, 1.0, np.abs(value)))
    return stepped


def _with_cotangents(concrete: ConcreteCase, low: float, high: float) -> ConcreteCase:
    clipped = {name: np.asarray(np.clip(widen(value), low, high)) for name, value in concrete.call.cotangents.items()}
    return replace(concrete, call=replace(concrete.call, cotangents=clipped))


def convention(point: Array, actual: Array, cotangent: Array, kinked: Array, beside: Array) -> str:
    """In words, which subgradient a framework chose. `beside` is the gradient a step away."""
    if np.isnan(actual[kinked]).any():
        return "NaN"
    if actual.shape == cotangent.shape:
        slopes = np.round(actual[kinked] / cotangent[kinked], 3) + 0.0
        pairs = sorted(set(zip(point[kinked].tolist(), slopes.tolist(), strict=True)))
        if len(pairs) <= 3 and len(pairs) == len(dict(pairs)):
            return ", ".join(f"{slope:g} at {level:g}" for level, slope in pairs)
        if len(set(slopes.tolist())) == 1:
            return f"{slopes[0]:g} at a tie"
    if not actual[kinked].any():
        return "0"
    return "ties share it" if np.count_nonzero(actual) > np.count_nonzero(beside) else "one side takes all"
