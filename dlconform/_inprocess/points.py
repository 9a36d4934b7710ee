"""Chooses where a model's gradients are judged, and the finest arithmetic in which it can be differenced there."""

import contextlib
import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dlconform._compare.diagnosis import diagnose
from dlconform._compare.differences.dense import DenseDifferences
from dlconform._compare.differences.search import GradientComparison
from dlconform._compare.function import norm, projection, wide
from dlconform._compare.tolerance import Tolerance
from dlconform._compare.trusted import TrustedReference
from dlconform._inprocess.errors import CodeRaised
from dlconform._inprocess.program import Program
from dlconform._model.call import Run
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import UNIT_ROUNDOFF, stored_like
from dlconform._model.mismatch import Key, Mismatch

AGREEMENT = 2e-3
"""Two sound float32 gradients of a model differ by less than this in norm, unless rounding moves units across kinks."""
_MOST_WIDENED = 200_000_000
"""Parameters. With a float64 copy and its gradients, a check takes over 100 bytes for each."""


def off_special_values(plain: TrustedReference) -> TrustedReference:
    """Zeros hide the gradients behind them, and ones hide a factor that backward forgets, so constant weights move."""
    program, rng, changes = plain.function, np.random.default_rng(0), {}
    assert isinstance(program, Program) and program.handle
    for name in program.handle.parameters:
        value = program.values[name]
        if value.size and (first := float(value.flat[0])) == value.flat[-1] and (value == first).all():
            size = 0.5 * math.sqrt(max(value.shape) / value.size) if value.ndim > 1 else 0.2
            noise = rng.uniform(0.2, 1, value.shape) * rng.choice([-1, 1], value.shape)
            noise *= program.movable(name).reshape(value.shape)
            if value.size > 1 or first in (0, 1):
                changes[name] = stored_like(first + noise * (0.2 * first or min(size, 0.2)), value)
    return _at(plain, changes) or plain


def half_precision_noise(own: TrustedReference, name: str) -> float:
    """How far a few roundings move the model's own gradient. Where terms cancel, a finer one moves far less."""
    return norm(own.spread(Key("gradients", name), 4)) if own.precision.relative > AGREEMENT else 0.0


class Point:
    """A model's own run, and differences that are taken at the same values: in a finer format, if it allows."""

    def __init__(self, own: TrustedReference, widen: bool = True) -> None:
        self.own = own
        self._wide = _widened(own) if widen else None
        trusted = self._wide or own
        self.differences = DenseDifferences(trusted.function, trusted.run)

    @classmethod
    def smooth(cls, own: TrustedReference, names: Sequence[str]) -> "Point":
        """Off any kink that the example lies on exactly, as a blank image does."""
        point = cls(own)
        if point._is_smooth(names):
            return point
        nudged = _at(own, own.shaken(0, size=max(1e-2, 4 * own.precision.relative))) or own
        point = cls(nudged)
        return point if not point.differences.sharp or point._is_smooth(names) else cls(nudged, widen=False)

    @property
    def is_widened(self) -> bool:
        return self._wide is not None

    def as_trained(self, name: str, wide_one: GradientComparison) -> GradientComparison:
        """Given that the finer copy's gradient is right, the outcome for the one that the model itself computes."""
        if self._wide is None:
            return wide_one
        relative, actual, expected = self.own.precision.relative, self.own.gradient(name), self._wide.gradient(name)
        error, size = norm(actual - expected), norm(expected)
        narrowest, limit = self._limits(name, error)
        copy = f"a plain copy of the model in {self._wide.function.dtype}"
        if not error <= limit:
            budget = np.full(expected.shape, limit / math.sqrt(expected.size))
            mismatch = diagnose(f"d/d{name}", wide(actual), Tolerance(expected, budget), gradient=True)
            return GradientComparison(replace(mismatch, remark=f". It is right in {copy}"))
        if error > narrowest and (inverse := self.own.factor(name, expected)):
            statement = f"d/d{name} is {1 / inverse:.3g} times that of {copy}"
            return GradientComparison(Mismatch("scaled", statement, scale=1 / inverse))
        if relative > AGREEMENT and size:  # a half format's limit can be larger than a small gradient itself
            miss = abs(projection(actual, expected) - 1)
            wide_one = replace(wide_one, scale_resolution=wide_one.scale_resolution + miss)
        return replace(wide_one, resolution=wide_one.resolution + (2 * limit / size if size else math.inf))

    def _limits(self, name: str, error: float) -> tuple[float, float]:
        """How far rounding may move a gradient from the finer copy's: at the least, and widened until `error` fits."""
        assert self._wide
        differences, relative, expected = self.differences, self.own.precision.relative, self._wide.gradient(name)
        # Terms that cancel leave the rounding error of the model's large gradients.
        floor = relative * differences.largest / differences.scale(name)
        limit = narrowest = 16 * floor if differences.is_negligible(name) else max(AGREEMENT, relative) * norm(expected)
        for runs in (2, 6):
            if error > limit:
                moved = (self._wide.gradient(name, self._jittered(index)) for index in range(runs))
                limit = max(limit, *(3 * norm(each - expected) for each in moved))
        limit = max(limit, floor) if error > limit else limit
        return narrowest, max(limit, half_precision_noise(self.own, name)) if error > limit else limit

    @functools.cached_property
    def _jittered_runs(self) -> dict[int, Run]:
        return {}

    def _jittered(self, index: int) -> Run:
        """The finer copy's, with the values off by what the model's own arithmetic rounds away."""
        assert self._wide
        if index not in self._jittered_runs:
            self._jittered_runs[index] = self._wide.run
            with contextlib.suppress(CodeRaised):
                changes = self._wide.shaken(index, size=self.own.precision.relative / 2)
                self._jittered_runs[index] = self._wide.function.run(changes)
        return self._jittered_runs[index]

    def _is_smooth(self, names: Sequence[str]) -> bool:
        strong = [name for name in names if not self.differences.is_faint(name)]
        return not strong or self.differences.is_smooth(strong)


def _at(plain: TrustedReference, changes: Tensors) -> TrustedReference | None:
    """None if that is outside the model's domain."""
    if not changes:
        return None
    try:
        there = TrustedReference(plain.function.at(changes))
    except CodeRaised:
        return None
    pairs = [(plain.run.outputs[name], there.run.outputs[name]) for name in plain.function.cotangents]
    return there if all(np.array_equal(np.isfinite(old), np.isfinite(new)) for old, new in pairs) else None


def _widened(own: TrustedReference) -> TrustedReference | None:
    """The model in a finer format, if it runs and gives the same outputs. A kernel for float32 alone does not."""
    program = own.function
    assert isinstance(program, Program) and program.handle
    dtype = program.handle.widest
    if program.dtype in (dtype, "float64") or sum(value.size for value in program.values.values()) > _MOST_WIDENED:
        return None
    if (handle := program.handle.widened()) is None:
        return None
    twin = replace(program.cast_to(dtype), function=handle, handle=handle)
    try:
        if program.dtype != "float32" and twin.with_arithmetic().dtype not in ("float32", "float64"):
            return None
        found = TrustedReference(twin)
    except CodeRaised:
        return None
    share = min(8 * math.sqrt(UNIT_ROUNDOFF[program.dtype]), 0.25)
    for name, cotangent in twin.cotangents.items():
        mine, theirs = own.run.outputs[name], found.run.outputs.get(name)
        if theirs is None or theirs.shape != mine.shape or theirs.dtype != dtype:
            return None
        if np.isnan(theirs).any() or norm(cotangent * (theirs - mine)) > share * norm(cotangent * mine):
            return None
    finite = all(
        np.isfinite(found.gradient(name)).all() or not np.isfinite(own.gradient(name)).all() for name in twin.wrt
    )
    return found if finite else None
