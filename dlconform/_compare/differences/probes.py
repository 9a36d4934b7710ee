"""Finite differences as a reference, which bounds a gradient along one direction at a time."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dlconform._compare.differences.slopes import Change, Estimate, StepLadder
from dlconform._compare.function import norm, size_of, wide
from dlconform._compare.numpy_function import NumpyReference
from dlconform._compare.reference import Reference
from dlconform._compare.tolerance import Tolerance
from dlconform._compare.trusted import TrustedReference
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import UNIT_ROUNDOFF, stored_like
from dlconform._model.graph import Array
from dlconform._model.mismatch import Key

_PARTS = np.array([0.6, 0.3, 0.1, 1e-2, 1e-4])
_LOOSEST = 0.02
"""In a half format, a difference that misses by more must be explained by an error bar that is measured."""

Direction = dict[str, tuple[Array, Array]]
"""For each tensor that moves, the flat indices of the elements that do, and how far each goes in a step of 1."""


@dataclass(frozen=True)
class Probe:
    """A directional derivative: what backward claims, and the differences that measure it."""

    direction: Direction
    ladder: StepLadder
    claim: float
    typical: float
    """The size of the slope along a direction like this one."""
    budget: float
    """What rounding in the backward pass accounts for."""

    @property
    def length(self) -> float:
        return math.hypot(*(norm(weights) for _, weights in self.direction.values()))

    @functools.cached_property
    def nearest(self) -> Estimate:
        """The estimate whose error bar is nearest to the claim."""
        return min(self.ladder.estimates(self.typical), key=lambda each: abs(self.claim - each.value) - each.bar)


class DifferenceReference(Reference):
    """To bound a whole tensor takes a ladder for each element, so `search.py` chooses fewer directions."""

    jitter_pairs = ()

    def __init__(self, plain: TrustedReference, exact: NumpyReference | None = None) -> None:
        """Differences are taken of `exact` in float64 if there is one, and else of the function itself."""
        self.plain, self.function = plain, plain.function
        self.call, self.precision = plain.call, plain.precision
        self.forward, self.exact = (exact or self.function).forward, exact
        self.roundoff = UNIT_ROUNDOFF["float64" if exact else self.function.dtype]
        self.is_coarse = self.roundoff > 1e-5
        self.tolerance = max(min(4 * math.sqrt(self.roundoff), _LOOSEST), self.precision.relative, 1e-7)
        self.rng = np.random.default_rng(0)
        self.claims = {name: np.ravel(plain.gradient(name)) for name in self.function.wrt}
        self.slack = functools.cache(lambda name: plain.slack(name).ravel())
        self._sizes = functools.cache(lambda name: (size_of(self.function.values[name]), _ordinary(self.claims[name])))
        self._never_negative = functools.cache(lambda name: not (self.function.values[name] < 0).any())
        self._seed_scale = functools.cache(plain.seed_scale)
        self._hints: dict[str, float] = {}
        self._margin = 8.0
        """How far above the outputs' rounding a first step aims."""
        self._seeds = wide(np.concatenate([np.ravel(each) for each in self.function.cotangents.values()]))
        self._base = self._flat(self.forward({}))
        self._terms = np.nan_to_num(np.abs(self._seeds * self._base), posinf=0.0)
        self._largest_term = float(self._terms.max())

    def keys(self, field: str) -> list[Key]:
        return self.plain.keys(field) if field == "gradients" else []

    def narrowest(self, key: Key) -> Tolerance:
        elements = np.flatnonzero(self.function.movable(key.name))
        return self.at_elements(key.name, [self.probe(self.direction(key.name, at)) for at in elements[:, None]])

    def at_elements(self, name: str, probes: list[Probe]) -> Tolerance:
        """The tolerance of a gradient, from probes that move one element each. The other elements are free."""
        shape = self.function.values[name].shape
        value, budget, jump = (np.zeros(shape) for _ in range(3))
        free = np.ones(shape, bool)
        for probe in probes:
            (index,), (weight,) = probe.direction[name]
            best = self.fitting(probe) or probe.nearest
            if math.isfinite(best.bar) and best.step:
                value.flat[index], free.flat[index] = best.value / weight, False
                kinked = best.jump > max(best.error, (abs(best.value) + probe.typical) / 100)
                jump.flat[index] = best.jump / abs(weight) if kinked else 0.0
                budget.flat[index] = ((best.error if kinked else best.bar) + self.allowance(probe)) / abs(weight)
        return Tolerance(value, budget, free, hull=(np.asarray(value - jump), np.asarray(value + jump)))

    def along(self, probes: list[Probe]) -> Tolerance:
        """The tolerance of the slope along each probe's direction, scaled to unit length."""
        lengths = np.array([probe.length for probe in probes])
        bars = np.array([probe.nearest.bar + self.allowance(probe) for probe in probes])
        slopes = np.array([probe.nearest.value for probe in probes])
        return Tolerance(slopes / lengths, bars / lengths, ~np.isfinite(bars))

    def direction(self, name: str, indices: Array, aligned: bool = False) -> Direction:
        """With the gradient's own signs (`aligned`), noise matters least. Random signs show more kinds of fault."""
        flat = self.function.values[name].reshape(-1)
        scale = self._sizes(name)[0] or 1.0
        sizes = np.abs(wide(flat[indices]))
        # Where nothing is negative, that may be the domain, so small elements take small steps.
        sizes = np.where(sizes == 0, scale, sizes) if self._never_negative(name) else sizes + scale
        sizes = np.maximum(sizes, 1e-290)  # or the smallest steps would be lost to underflow
        noise = self.rng.uniform(-0.25, 0.25, len(indices))
        claims = self.claims[name][indices]
        signs = np.where(aligned & (claims != 0), claims, noise)
        return {name: (indices, np.copysign(sizes * (0.5 + np.abs(noise)), signs))}

    def probe(self, direction: Direction) -> Probe:
        claim = self._along(direction, self.claims)
        norms = {name: norm(weights) for name, (_, weights) in direction.items()}
        typical = math.hypot(*(self._sizes(name)[1] * norm for name, norm in norms.items()))
        floor = math.hypot(*(self._seed_scale(name) * norm / 4 for name, norm in norms.items()))
        budget = self.precision.relative * (np.nan_to_num(abs(claim), posinf=0) + typical + floor)

        longest = max(float(np.abs(weights).max()) for _, weights in direction.values())
        reach = max(1.0, *(self._sizes(name)[0] for name in direction), longest) / longest
        # Steps end where the largest element stops moving, or, beside a pole, where the output does.
        relative = max(float(np.abs(self._at(name, at) / weights).max()) for name, (at, weights) in direction.items())
        visible = 1e3 * self._largest_term / abs(claim) if 0 < abs(claim) < math.inf else 1.0
        smallest = (1 if self.is_coarse else 8) * self.roundoff * min(1.0, max(relative, 1e-4), max(visible, 1e-12))
        ladder = StepLadder(
            functools.partial(self._change, direction, claim), smallest, 2 * reach, 1.7 if self.is_coarse else 3.1
        )
        return Probe(direction, ladder, claim, typical, budget)

    def agrees(self, probe: Probe, kind: str) -> bool:
        """Whether one central difference confirms the claim. Probes of one `kind` tend to agree at the same step."""
        tolerance = self.tolerance * max(abs(probe.claim), probe.typical) + probe.budget
        noise = self.roundoff * norm(self._terms) if kind not in self._hints else 0.0
        guess = min(self._margin * noise / tolerance, self.roundoff ** (1 / 3))
        step = probe.ladder.agreeing_step(probe.claim, tolerance, self._hints.get(kind) or guess or self.roundoff**0.5)
        if step and kind:
            self._hints[kind] = step
        elif step and guess:
            self._margin = min(max(self._margin * math.sqrt(step / guess), 2.0), 256.0)
        return step is not None

    def allowance(self, probe: Probe) -> float:
        """`probe.budget`, and what the gradient's own conditioning adds to it."""
        parts = [norm(self.slack(name)[at] * weights) for name, (at, weights) in probe.direction.items()]
        return probe.budget + math.hypot(*parts)

    def fitting(self, probe: Probe) -> Estimate | None:
        """The tightest estimate that admits the claim."""
        for estimate in probe.ladder.estimates(probe.typical):
            miss = abs(probe.claim - estimate.value) - estimate.bar
            if miss <= probe.budget or miss <= self.allowance(probe):
                return estimate
        tolerance = self.tolerance * (abs(probe.claim) + probe.typical)
        return Estimate(probe.claim, tolerance) if probe.ladder.agrees_on_one_side(probe.claim, tolerance) else None

    def is_blurred(self, probe: Probe) -> bool:
        """Whether the gradient varies enough within one step to explain the miss."""
        estimate = probe.nearest
        miss = abs(probe.claim - estimate.value) - estimate.bar
        try:
            sums = np.array(list(self._slope_sums(probe, list(estimate.step * _PARTS))))
        except Exception:  # outside the domain
            return False
        # A smooth bend is a parabola, which extrapolation has already allowed for.
        rough = np.abs(sums - sums[-1] - (sums[0] - sums[-1]) * (_PARTS / _PARTS[0]) ** 2).max()
        if not min(2 * np.ptp(sums), 16 * rough) >= miss:
            return False
        return not any(self.plain.flickers(name).ravel()[at].any() for name, (at, _) in probe.direction.items())

    def crosses_jumps(self, probe: Probe, share: float) -> bool:
        """Whether each slope was read across jumps of a `share` of the outputs or more. It is then only an average."""
        roundings, least = max(8, share / self.roundoff), 4 * self.roundoff * probe.typical

        def crosses(estimate: Estimate) -> bool:
            # A half format rounds inside the function too, and so makes it flat just short of a jump.
            longest = estimate.step * (8 if self.is_coarse and not estimate.value else 1)
            return probe.ladder.jumps_within(longest, estimate.step, roundings, least)

        return all(map(crosses, probe.ladder.estimates(probe.typical)))

    def _slope_sums(self, probe: Probe, steps: list[float]) -> Iterator[float]:
        for step in steps:
            moved = [self._moved(probe.direction, sign * step, exact=False)[0] for sign in (1, -1)]
            runs = [self.function.run(changes) for changes in moved]
            sides = [{name: self.plain.gradient(name, run) for name in probe.direction} for run in runs]
            yield sum(self._along(probe.direction, side) for side in sides)

    def _change(self, direction: Direction, claim: float, step: float) -> Change:
        changes, rounding = self._moved(direction, step, self.exact is not None)
        try:
            outputs = self._flat(self.forward(changes))
            moved = np.flatnonzero((outputs != self._base) & (self._seeds != 0))
        except Exception:  # outside the domain, or with outputs of another shape
            return Change(math.nan, 0.0)
        terms = self._seeds[moved] * (wide(outputs[moved]) - self._base[moved])
        noise = self.roundoff * (norm(self._terms[moved]) if moved.size else self._largest_term)
        if abs(rounding) > abs(step * claim) / 4 > 0:  # too small a step to take: the correction would be the claim
            noise = max(noise, min(abs(rounding), abs(step * claim)))
        return Change(float(terms.sum()) - rounding if moved.size else 0.0, noise, moved.size > 0, norm(terms))

    def _moved(self, direction: Direction, step: float, exact: bool) -> tuple[Tensors, float]:
        """The tensors a step away, and what rounding them to their dtype adds to the function."""
        changes, rounding = {}, 0.0
        for name, (at, weights) in direction.items():
            value = self.function.values[name]
            changes[name] = np.array(value, np.float64 if exact else None, order="C", subok=not exact)
            wanted = self._at(name, at) + step * weights
            reached = wanted if exact else stored_like(wanted, value)
            changes[name].reshape(-1)[at] = reached
            rounding += float(np.dot(np.nan_to_num(self.claims[name][at], posinf=0, neginf=0), reached - wanted))
        return changes, rounding

    def _at(self, name: str, indices: Array) -> Array:
        return wide(self.function.values[name].reshape(-1)[indices])

    def _along(self, direction: Direction, gradients: Tensors) -> float:
        return sum(float(np.dot(np.ravel(gradients[name])[at], weights)) for name, (at, weights) in direction.items())

    def _flat(self, outputs: Tensors) -> Array:
        return np.concatenate([np.ravel(outputs[name]) for name in self.function.cotangents])


def _ordinary(gradient: Array) -> float:
    """The size of most elements. A few beside a pole must not make the rest look negligible."""
    sample = np.abs(gradient[:: max(1, gradient.size // 4099)])
    sample = sample[np.isfinite(sample) & (sample > 0)]
    return min(size_of(gradient), 10 * float(np.median(sample))) if sample.size else size_of(gradient)
