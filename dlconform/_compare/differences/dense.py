"""Finite differences for a whole model: random directions in which every element of many tensors moves at once.

Along a random direction, an error of any shape changes the slope in proportion to its norm. Each tensor's step is
scaled so that its gradient contributes about as much as any other's, so one direction checks them all.
"""

import functools
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dlconform._compare.diagnosis import diagnose
from dlconform._compare.differences.search import DIRECTIONS, PATTERNLESS, GradientComparison
from dlconform._compare.differences.slopes import Change, Estimate, StepLadder
from dlconform._compare.function import ArrayFunction, dot, norm, wide
from dlconform._compare.tolerance import Tolerance
from dlconform._model.call import Run
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import UNIT_ROUNDOFF, stored_like
from dlconform._model.graph import Array
from dlconform._model.mismatch import Mismatch

DRAWS = 3
LUCK = 8.0
"""An error of this many error bars stays within the bar along all `DRAWS` directions once in a thousand times."""
ALIGNED = -1
"""In place of a draw's number: the direction with the gradient's own signs, along which noise matters least."""
_NOISE = 8.0
"""The roundings that a model's output typically holds."""


@dataclass(frozen=True)
class Slope:
    """A directional derivative: what backward claims, and what differences measure."""

    claim: float
    value: float
    bar: float

    @property
    def excess(self) -> float:
        return abs(self.claim - self.value) / self.bar if math.isfinite(self.bar) else 0.0


class DenseDifferences:
    def __init__(self, function: ArrayFunction, run: Run) -> None:
        """`run` holds the gradients that are judged."""
        self.function, self.run = function, run
        self.roundoff = UNIT_ROUNDOFF[function.dtype]
        self.sharp = function.dtype == "float64"
        """Whether steps can be so small that they cross no kink and meet no curvature."""
        self.tolerance = max(5e-4, 2 * math.sqrt(self.roundoff))
        self.evaluations = 0
        self._seeds = wide(self._flat(function.cotangents))
        self._base = wide(self._flat(run.outputs))
        self.output_size = norm(self._seeds * self._base) or norm(self._seeds)
        self.noise = self.roundoff * self.output_size
        self._change_wanted = self.noise * (4e7 if self.sharp else _NOISE / self.tolerance)
        self._least, self._most = (1e-12, 1e-4) if self.sharp else (16 * self.roundoff, max(0.05, 16 * self.roundoff))
        self._hint, self._roughness = 1.0, 0.0
        self.scale = functools.cache(lambda name: _rms(function.values[name]) or 1.0)
        self.sensitivity = functools.cache(lambda name: norm(self.gradient(name)) * self.scale(name))
        """The typical change of the function when each element of a tensor moves by the tensor's own size."""
        self._slopes: dict[tuple[tuple[str, ...], int], Slope] = {}

    def gradient(self, name: str, run: Run | None = None) -> Array:
        found = (run or self.run).gradients[name]
        return np.zeros_like(self.function.values[name]) if found is None else found

    def is_faint(self, name: str) -> bool:
        """Whether even the longest step leaves it a smaller share of a direction than other tensors have."""
        return bool(self.sensitivity(name) * self._most < self._change_wanted)

    def is_negligible(self, name: str) -> bool:
        """Whether its gradient is only the rounding of terms that cancel, as for a bias before a normalization."""
        return bool(self.sensitivity(name) <= max(self.function.precision.relative, 1e-11) * self.largest)

    @functools.cached_property
    def largest(self) -> float:
        """The scale of the model's gradients, as a sensitivity."""
        return float(max(self.output_size / 64, *map(self.sensitivity, self.function.wrt)))

    def unit(self, names: Sequence[str]) -> float:
        """The least that one of the tensors typically adds to the slope along a random direction."""
        return float(min(self._step(name) * self.sensitivity(name) for name in names))

    def direction(self, names: Sequence[str], draw: int) -> Tensors:
        direction = {}
        for name in names:
            value, rng = self.function.values[name], np.random.default_rng([zlib.crc32(name.encode()), draw + 1])
            weights = np.asarray(rng.random(value.shape, np.float32))
            weights -= 0.5
            weights *= math.sqrt(12)
            step = self._step(name)
            if draw == ALIGNED:
                weights = np.asarray(np.copysign(weights, self.gradient(name)), np.float32)
                step = max(step / math.sqrt(value.size) * (1 if self.sharp else 8), self._least)
            weights *= self.function.movable(name).reshape(value.shape)
            weights *= step * self.scale(name)
            direction[name] = weights
        return direction

    def moved(self, direction: Tensors, step: float) -> Tensors:
        values = self.function.values
        if self.sharp:
            return {name: np.asarray(values[name] + step * weights) for name, weights in direction.items()}
        return {name: stored_like(values[name] + step * weights, values[name]) for name, weights in direction.items()}

    def slope(self, names: Sequence[str], draw: int) -> Slope:
        key = tuple(names), draw
        if key not in self._slopes:
            self._slopes[key] = self._measure(self.direction(names, draw), self.unit(names), draw == ALIGNED)
        return self._slopes[key]

    def compare(self, names: Sequence[str]) -> GradientComparison | None:
        """What holds for each of the tensors, or None if some are wrong."""
        unit, slopes = self.unit(names), []
        aligned = None if self.sharp else self.slope(names, ALIGNED)
        if aligned and aligned.excess > 1:
            return None
        for draw in range(DRAWS if unit else 1):
            slopes.append(self.slope(names, draw))
            if slopes[-1].excess > 1:
                # Outside float64, kinks and noise can defeat one error bar. A fault shows along other directions too.
                if self.sharp or sum(self.slope(names, other).excess > 1 for other in range(2 * DRAWS)) > 1:
                    return None
                slopes[-1] = replace(slopes[-1], bar=slopes[-1].bar * slopes[-1].excess)
        bar = float(np.prod([slope.bar for slope in slopes])) ** (1 / len(slopes))
        resolution = scale_resolution = LUCK * bar / unit if unit else math.inf
        if aligned and aligned.claim:
            scale_resolution = min(resolution, aligned.bar / abs(aligned.claim) * len(names))
        shared = f", shared with {len(names) - 1} other tensors" if len(names) > 1 else ""
        coverage = f"along {DRAWS} random directions in {self.function.dtype}{shared}"
        return GradientComparison(None, resolution, scale_resolution, coverage)

    def is_smooth(self, names: Sequence[str]) -> bool:
        """Whether both sides of the point have one slope. In float64, coarser rounding inside also makes it rough."""
        direction = self.direction(names, 0)
        ahead, behind = (self._outputs(self.moved(direction, step)) - self._base for step in (1, -1))
        even, odd = norm(self._seeds * (ahead + behind)), norm(self._seeds * (ahead - behind))
        if not self.sharp:
            return even <= odd / 10 + _NOISE * self.noise
        self._roughness = even
        claim, value = self._along(direction), self._weighted(ahead - behind) / 2
        if abs(claim - value) <= (bar := self._allowed(self.unit(names))):
            self._slopes[tuple(names), 0] = Slope(claim, value, bar)
        return even <= odd / 1e3 + 64 * self.noise

    def swallows_small_steps(self, names: Sequence[str]) -> bool:
        """Whether a miss is gone at steps that float32 can hold: the sign of a kernel that rounds to it inside."""

        def recovers(draw: int) -> bool:
            slope, direction = self.slope(names, draw), self.direction(names, draw)
            steps = [self.longest(names, step) for step in (1e3, 3e4)]
            ends = ([self._change(direction, sign * step).amount / step for sign in (1, -1)] for step in steps)
            limit = max(abs(slope.claim - slope.value) / 4, slope.bar)
            return any(abs((ahead - behind) / 2 - slope.claim) < limit for ahead, behind in ends)

        return self.sharp and recovers(0) and recovers(1)

    def slight_miss(self, names: Sequence[str]) -> Array | None:
        """By how much slopes that passed still miss, if that is more than noise. A fault on a weak path does that."""
        misses = np.array([each.claim - each.value for each in (self.slope(names, draw) for draw in range(DRAWS))])
        return misses if np.abs(misses).max() > 4 * max(_NOISE * self.noise, self._roughness) else None

    def longest(self, names: Sequence[str], step: float, share: float = 0.03) -> float:
        """`step`, or the shorter one by which some tensor moves by `share` of its size."""
        return min(step, share / max(map(self._step, names)))

    def has_slope(self, name: str, least: float) -> bool:
        """Whether the function changes smoothly with a tensor whose gradient is zero, by a share `least` or more."""
        slope = self.slope([name], 0)
        return slope.excess > 4 and abs(slope.value) > least * self.output_size * self._step(name)

    def explain(self, name: str, narrow: bool) -> Mismatch:
        """The fault in a tensor that `compare` found wrong. With `narrow`, bisection looks for a wrong element."""
        draws = [ALIGNED, *range(DRAWS if self.sharp else 2 * DRAWS)]
        slopes = [self.slope([name], draw) for draw in draws]
        lengths = np.array([norm(self.direction([name], draw)[name]) for draw in draws])
        mismatch = diagnose_slopes(f"d/d{name}", slopes, lengths)
        miss, size = (norm(np.array([each.value - k * each.claim for each in slopes[1:]])) for k in (1, 0))
        if mismatch.diagnosis == "scaled" or not size:
            return mismatch
        worst = max(range(1, len(draws)), key=lambda at: slopes[at].excess)
        element = self._wrong_element(name, draws[worst]) if narrow and self.sharp else None
        return replace(element or mismatch, remark=f". The tensor is about {percent(miss / size)} off in norm")

    def _wrong_element(self, name: str, draw: int) -> Mismatch | None:
        weights = self.direction([name], draw)[name]

        def part(start: int, stop: int) -> Tensors:
            kept = np.zeros_like(weights)
            kept.reshape(-1)[start:stop] = weights.reshape(-1)[start:stop]
            return {name: kept}

        whole = self.slope([name], draw)
        start, stop, miss = 0, weights.size, whole.value - whole.claim
        while stop - start > 1:
            middle = (start + stop) // 2
            half = part(start, middle)
            first = self._ladder(half).central(1.0).value - self._along(half)
            start, stop, miss = (
                (start, middle, first) if abs(first) > abs(miss - first) else (middle, stop, miss - first)
            )
        single, length = part(start, stop), self._step(name) * self.scale(name) * math.sqrt(weights.size)
        single[name].reshape(-1)[start] = length = float(np.float32(min(length, self._most * self.scale(name))))
        slope = self._measure(single, length * _rms(self.gradient(name)), False)
        if slope.excess <= 1:
            return None
        mismatch = diagnose_slopes(f"d/d{name}", [slope], np.array([length]))
        assert mismatch.deviation
        index = tuple(int(at) for at in np.unravel_index(start, weights.shape))
        deviation = replace(mismatch.deviation, index=index, unit="elements probed", mask=None)
        evidence = {"tensor": mismatch.tensor, "shape": list(weights.shape), "worst": list(index)}
        diagnosis = "zero-gradient" if not slope.claim else "wrong-value"
        return Mismatch(diagnosis, tensor=mismatch.tensor, deviation=deviation, evidence=evidence)

    def _measure(self, direction: Tensors, unit: float, aligned: bool) -> Slope:
        claim, ladder = self._along(direction), self._ladder(direction)
        # Many kinks bias differences along the gradient's own signs.
        allowed = self._allowed(abs(claim) * (1 if self.sharp else 6) if aligned else unit)
        first = ladder.central(1.0 if self.sharp else self._hint)
        if abs(claim - first.value) <= allowed:
            return Slope(claim, first.value, allowed)
        if settled := self._settled(ladder, first, max(allowed, abs(claim - first.value) / 16)):
            return Slope(claim, settled.value, allowed + settled.error)
        if step := ladder.agreeing_step(claim, allowed, first.step):
            self._hint = step if not aligned else self._hint
            return Slope(claim, ladder.central(step).value, allowed)
        best = min(ladder.estimates(unit), key=lambda each: abs(claim - each.value) - each.bar)
        bar = allowed + best.error + 4 * best.jump
        if abs(claim - best.value) > bar and not self.sharp:
            bar += self._blur(direction, best)
        return Slope(claim, best.value, bar)

    def _settled(self, ladder: StepLadder, first: Estimate, limit: float) -> Estimate | None:
        """The slope, if neighbouring steps agree on it and show no kink. That spares the rest of the ladder."""
        others = [ladder.central(first.step * factor) for factor in ((7,) if self.sharp else (1.9, 1.9**2))]
        if len({each.step for each in (first, *others)}) <= len(others):  # at the ladder's end
            return None
        # The two sides of a smooth bend differ in proportion to the step, and those of a kink by a constant.
        ratio = others[0].step / first.step
        jump = abs(ratio * first.jump - others[0].jump) / (ratio - 1)
        error = max(abs(each.value - first.value) for each in others) + jump
        return Estimate(others[0].value, error) if error <= limit / 2 else None

    def _blur(self, direction: Tensors, estimate: Estimate) -> float:
        """How far kinks within a step can move differences: the gradient's bend over the step, less its parabola."""
        parts = {1.0: 1.0, -1.0: 1.0, 0.5: -4.0, -0.5: -4.0}
        try:
            runs = [self.function.run(self.moved(direction, part * estimate.step)) for part in parts]
        except Exception:  # outside the domain
            return 0.0
        self.evaluations += 3 * len(runs)
        rough = 0.0
        for name, weights in direction.items():
            here = wide(self.gradient(name))
            bend = sum(
                share * (self.gradient(name, run) - here) for share, run in zip(parts.values(), runs, strict=True)
            )
            rough = math.hypot(rough, norm(bend * weights), float(np.nansum(bend * weights)))
        return rough / 2

    def _allowed(self, unit: float) -> float:
        return self.tolerance * unit + (_NOISE if self.sharp else 1.0) * self.noise

    def _ladder(self, direction: Tensors) -> StepLadder:
        change = functools.partial(self._change, direction)
        return StepLadder(change, 7.0**-2, 7.0**3.5, 7.0) if self.sharp else StepLadder(change, 1.9**-5, 1.9**6.5, 1.9)

    def _change(self, direction: Tensors, step: float) -> Change:
        moved = self.moved(direction, step)
        amount = self._weighted(self._outputs(moved) - self._base)
        if not self.sharp:  # take out what rounding the moved tensors adds
            reached = {name: wide(value) - self.function.values[name] for name, value in moved.items()}
            amount -= self._along(reached) - step * self._along(direction)
        return Change(amount, self.noise, amount != 0)

    def _outputs(self, changes: Tensors) -> Array:
        self.evaluations += 1
        try:
            outputs = wide(self._flat(self.function.forward(changes)))
        except Exception:  # outside the domain
            outputs = np.empty(0)
        return outputs if outputs.shape == self._base.shape else np.full(self._base.shape, math.nan)

    def _weighted(self, change: Array) -> float:
        return float(np.dot(self._seeds, np.where(self._seeds == 0, 0.0, change)))

    def _along(self, direction: Tensors) -> float:
        return sum(dot(self.gradient(name), weights) for name, weights in direction.items())

    def _step(self, name: str) -> float:
        """As a share of the tensor's size."""
        sensitivity = self.sensitivity(name)
        return float(
            min(max(self._change_wanted / sensitivity, self._least), self._most) if sensitivity else self._most
        )

    def _flat(self, outputs: Tensors) -> Array:
        return np.concatenate([np.ravel(outputs[name]) for name in self.function.cotangents])


def diagnose_slopes(tensor: str, slopes: Sequence[Slope], lengths: Array) -> Mismatch:
    """The fault in slopes of which some are wrong. `lengths` are those of their directions."""
    claims, values, bars = (np.array([getattr(each, field) for each in slopes]) for field in ("claim", "value", "bar"))
    label, unknown = f"{tensor} along direction", ~np.isfinite(bars)
    tolerance = Tolerance(np.where(unknown, 0, values) / lengths, np.where(unknown, 0, bars) / lengths, unknown)
    mismatch = diagnose(label, claims / lengths, tolerance, gradient=True)
    assert mismatch.deviation
    deviation = replace(mismatch.deviation, unit=DIRECTIONS)
    if mismatch.diagnosis in (*PATTERNLESS, "permuted"):  # neither says anything of slopes
        mismatch = replace(mismatch, diagnosis="wrong-value", causes=())
    return replace(mismatch, tensor=tensor, label=label, deviation=deviation)


def percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%"


def _rms(array: Array) -> float:
    return norm(array) / math.sqrt(max(1, array.size))
