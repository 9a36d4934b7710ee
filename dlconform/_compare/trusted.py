"""A trusted run in the framework itself as a reference. Jittered runs show its conditioning and its kinks."""

import contextlib
import copy
import functools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Self

import numpy as np

from dlconform._compare import kinks
from dlconform._compare.comparison import identical, unrepeated
from dlconform._compare.function import ArrayFunction, coarsest, dot, norm, size_of, wide
from dlconform._compare.jitter import largest_change, signed_noise
from dlconform._compare.reference import Reference
from dlconform._compare.tolerance import Tolerance
from dlconform._model.call import Call, Run
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import dtype_of, is_float, stored_like
from dlconform._model.graph import Array
from dlconform._model.mismatch import Key, Mismatch

_JUMP = 0.05
_NUDGE = 2.0**-5
_MILD = (0.9, 2.0**-6)
"""Sizes of inputs at which few functions overflow. The second is for those that sum many terms first."""
SECOND_RUN_BUDGETS = 16
_FLICKER_POINTS = 64
# Lower than the oracle's, so that values rounded to a half format still move by different amounts.
_LEAST_NOISE = 0.2


class CodeReference(Reference):
    """A reference that is a user's own code, whose outputs may also be integers and Booleans."""

    _keys: tuple[Key, ...]

    def keys(self, field: str) -> list[Key]:
        return [key for key in self._keys if key.field == field]

    @abstractmethod
    def output(self, name: str) -> Array:
        """As the code gave it."""

    def limited_to(self, *keys: Key) -> Self:
        other = copy.copy(self)
        other._keys = keys
        return other

    def widening(self, key: Key) -> Iterator[Tolerance]:
        yield from super().widening(key)
        narrow = self.narrowest(key)
        if not narrow.budget.any() and self.jitter_pairs:
            # An index or a comparison that rounding can flip, as at a tie, may come out either way.
            yield replace(narrow, free=self.spread(key, 2 * self.jitter_pairs[-1]) > 0)


class TrustedReference(CodeReference):
    """For the same function computed another way, which may round otherwise and take either side of a kink."""

    def __init__(self, function: ArrayFunction, run: Run | None = None) -> None:
        self.function, self.call, self.precision = function, function.call(), function.precision
        self.run = run or function.run()
        self._jittered: list[Run | None] = []
        self._flickers: dict[str, Array] = {}
        self._budgets = 1
        self._keys = self._keys_of(self.call)

    def expecting(self, call: Call) -> Self:
        """The reference for a variant of the call that has the same values."""
        other = copy.copy(self)
        other.call, other._keys = call, self._keys_of(call)
        return other

    def judge_second_run(self, second: Run, phrase: str = "in a second run") -> list[Mismatch]:
        """Jittered runs would vary as much as this one does, so it gets a fixed number of budgets instead."""
        fixed = copy.copy(self)
        fixed.jitter_pairs, fixed._budgets = (), SECOND_RUN_BUDGETS
        return [] if identical(self.run, second) else unrepeated(fixed, replace(second, inputs={}), phrase)

    def narrowest(self, key: Key) -> Tolerance:
        if not is_float(self._tensor(self.run, key)):
            return Tolerance.exactly(self._tensor(self.run, key))
        seed_scale = self.seed_scale(key.name) if key.field == "gradients" else 0.0
        narrow = self.precision.around(wide(self._tensor(self.run, key)), seed_scale)
        return replace(narrow, budget=np.asarray(self._budgets * narrow.budget))

    def spread(self, key: Key, pairs: int) -> Array:
        return largest_change(wide(self._tensor(self.run, key)), self._nearby(key, pairs))

    def dtypes(self, key: Key) -> tuple[str, ...]:
        tensor = getattr(self.run, key.field)[key.name]
        if tensor is None:
            return ()
        # Trusted code is often written in a finer format than that of its inputs.
        usual, given = dtype_of(tensor), map(dtype_of, self.function.values.values())
        return usual, *(
            each for each in given if each != usual and is_float(tensor) and coarsest([usual, each]) == each
        )

    def updated_inputs(self) -> tuple[str, ...]:
        return self.function.overwritten

    def output(self, name: str) -> Array:
        return self.run.outputs[name]

    def gradient(self, name: str, run: Run | None = None) -> Array:
        """That of the trusted run, or of another. A missing one counts as zeros."""
        return self._tensor(run or self.run, Key("gradients", name))

    def slack(self, name: str) -> Array:
        """How far rounding can move each element of a gradient. Jumps at kinks do not count."""
        key = Key("gradients", name)
        spread = self.spread(key, 3)
        return np.asarray(self.narrowest(key).widened(np.where(spread > self._jump(name), 0.0, spread)).budget)

    def seed_scale(self, name: str) -> float:
        """The size of the terms that may cancel in a gradient, as 1 - y * y does in the tail of tanh."""
        value, cotangents = self.function.values[name], self.function.cotangents.values()
        share = min(1.0, sum(each.size for each in cotangents) / max(1, value.size))
        return max(map(size_of, cotangents)) * share / max(1.0, size_of(value) / 16)

    def is_negligible(self, name: str) -> bool:
        """Whether a gradient is only the rounding error of terms that cancel."""
        size = size_of(self.gradient(name))
        if size <= self.precision.relative * self.seed_scale(name):
            return True
        return size <= 4 * size_of(self.spread(Key("gradients", name), 1)) and not self.is_kinked(name)

    def factor(self, name: str, actual: Array) -> float | None:
        """The factor that sets a gradient apart from the trusted one, if it is more than rounding explains.

        Rounding and kinks move single elements far, in a half format most of all, but not all of them the same way.
        """
        key, expected = Key("gradients", name), wide(self.gradient(name))
        if not (actual.any() and 0 < (size := norm(expected)) < np.inf):
            return None

        def factor_of(gradient: Array) -> float:
            return dot(gradient, expected) / size**2

        factor = factor_of(actual)
        beyond = abs(factor - 1) - (norm(self.narrowest(key).budget) + 2 * norm(actual - factor * expected)) / size
        if not beyond > 0 or self.is_negligible(name):
            return None
        nearby = [abs(factor_of(each) - 1) for each in self._nearby(key, 4)]
        return factor if nearby and beyond > max(nearby) else None

    def is_chaotic(self) -> bool:
        """Whether a few roundings of the inputs change most outputs and gradients wholly, as in sin(1e20)."""

        def scatters(key: Key) -> bool:
            size = size_of(self._tensor(self.run, key))
            return bool(size and np.median(self.spread(key, 4)) > size / 2)

        keys = [key for key in self._keys if key.field == "gradients" or key.name in self.function.cotangents]
        return self.precision.relative < 1e-4 and all(map(scatters, keys))

    def is_kinked(self, name: str, pairs: int = 1) -> bool:
        return bool((self.spread(Key("gradients", name), pairs) > self._jump(name)).any())

    def flickers(self, name: str) -> Array:
        """The elements of a gradient that jump back and forth along a short straight line, as no kink makes them.

        A backward pass does that if it finds a maximum again by comparing values that it rounds otherwise.
        """
        if name not in self._flickers:
            turns, first, away = np.zeros(self.function.values[name].shape, int), None, np.False_
            # In a half format, the line would be long enough to cross many real kinks.
            for at in range(_FLICKER_POINTS if self.precision.relative < 1e-4 else 0):
                with contextlib.suppress(Exception):  # outside the domain
                    changes = self.shaken(0, inward=True, size=self.precision.relative * (64 + at / 8))
                    gradient = wide(self.gradient(name, self.function.run(changes)))
                    first = gradient if first is None else first
                    now = np.abs(gradient - first) > self._jump(name)
                    turns, away = turns + (now != away), now
            self._flickers[name] = np.asarray(turns > 1)
        return self._flickers[name]

    def overflows(self, name: str) -> Array:
        """The elements of a gradient behind an output that overflows or lies on a pole, where 0 * inf makes NaN.

        Such an output is finite at milder values, as a mask's -inf is not. There, a NaN as its cotangent marks them.
        """
        function, reached = self.function, np.zeros(self.function.values[name].shape, bool)
        infinite = {each: np.isinf(self.run.outputs[each]) for each in function.cotangents}
        for size in _MILD if any(map(np.any, infinite.values())) else ():
            with contextlib.suppress(Exception):  # outside the domain
                changes = self._mild(size)
                run = function.run(changes)
                marks = {
                    each: stored_like(np.where(infinite[each] & np.isfinite(run.outputs[each]), np.nan, value), value)
                    for each, value in function.cotangents.items()
                }
                marked = self.gradient(name, function.run(changes, cotangents=marks))
                reached |= np.isnan(marked) & np.isfinite(self.gradient(name, run))
        return reached

    def subgradients(self, name: str) -> Tolerance | None:
        """The range of the gradients around the point. None if the function does not run there."""
        key, point, jump = Key("gradients", name), self.function.values[name], self._jump(name)
        sides = self._nearby(key, 8)
        if len(sides) < 2:
            return None
        ends = self._ends(name)
        valid = kinks.hull(point, wide(sides + ends)[:, None], kinks.Noise(self.narrowest(key).budget, jump))
        low, high, totals = valid.low, valid.high, valid.totals if len(ends) == 2 else []
        budget = self.slack(name) + np.where(valid.kinked, 0.0, high - low) + jump / 50
        free = ~np.isfinite(high - low) | (valid.kinked & np.isnan(self.gradient(name)))
        return Tolerance((low + high) / 2, budget, free, hull=(low, high), totals=totals)

    def nudged(self) -> "TrustedReference | None":
        """The reference at a point nearby that is off the kinks, and still in the function's domain."""
        finite = {name: np.isfinite(self.run.outputs[name]) for name in self.function.cotangents}
        for inward in (False, True):
            changes = self.shaken(0, inward, _NUDGE)
            with contextlib.suppress(Exception):  # outside the domain
                outputs = self.function.forward(changes)
                if all((np.isfinite(outputs[name]) == finite[name]).all() for name in finite):
                    return TrustedReference(self.function.at(changes))
        return None

    def shaken(self, index: int, inward: bool = False, size: float = 0.0) -> Tensors:
        """The values, each off by about `size`, which is a few roundings unless given.

        An odd `index` goes the opposite way to the one before. `inward` is toward zero, and up from zero itself.
        """
        rng, size = np.random.default_rng(index // 2), size or self.precision.relative
        changes = {}
        for name in self._continuous:
            value = self.function.values[name]
            noise = signed_noise(rng, value.shape, _LEAST_NOISE)
            noise = np.abs(noise) if inward else noise * (-1) ** index
            away = np.where(value == 0, size_of(value) or 1.0, -wide(value))
            changes[name] = stored_like(np.where(np.isfinite(value), value + size * noise * away, value), value)
        return changes

    def _mild(self, size: float) -> Tensors:
        """Values of about one size, with the signs that they have."""
        rng, changes = np.random.default_rng(0), {}
        for name in self._continuous:
            value = self.function.values[name]
            mild = size * rng.uniform(0.5, 1, value.shape) * np.where(value < 0, -1, 1)
            changes[name] = stored_like(np.where(np.isfinite(value), mild, value), value)
        return changes

    def _keys_of(self, call: Call) -> tuple[Key, ...]:
        return *(Key("outputs", name) for name in self.run.outputs), *(Key("gradients", name) for name in call.wrt)

    def _floored(self, key: Key, spread: Array) -> Array:
        # Any unit of a model may cross its kink, and only the inputs can be jittered.
        return np.full_like(spread, spread.max()) if self.function.deep else super()._floored(key, spread)

    def _tensor(self, run: Run, key: Key) -> Array:
        found: Array | None = getattr(run, key.field)[key.name]
        return np.zeros(self.function.values[key.name].shape) if found is None else found

    def _nearby(self, key: Key, pairs: int) -> list[Array]:
        """The tensor in each jittered run that gave one of the same shape."""
        while len(self._jittered) < 2 * pairs:
            self._jittered.append(self._run_jittered(len(self._jittered)))
        found = [self._tensor(run, key) for run in self._jittered[: 2 * pairs] if run]
        return [each for each in found if each.shape == self._tensor(self.run, key).shape]

    def _run_jittered(self, index: int) -> Run | None:
        size, rng = self.precision.relative, np.random.default_rng(index)
        cotangents = {
            name: stored_like(value * (1 + size / 4 * signed_noise(rng, value.shape)), value)
            for name, value in self.function.cotangents.items()
        }
        for inward in (False, True):
            with contextlib.suppress(Exception):  # outside the domain
                return self.function.run(self.shaken(index, inward), cotangents=cotangents)
        return None

    def _ends(self, name: str) -> list[Array]:
        """The gradient with all of one tensor a little higher, and a little lower, which random signs never try."""
        value, found = self.function.values[name], []
        steps = np.where(value == 0, size_of(value) or 1.0, np.abs(wide(value)))
        steps = steps * (1 + np.random.default_rng(0).permutation(value.size).reshape(value.shape) / value.size)
        for sign in (1, -1):
            with contextlib.suppress(Exception):  # outside the domain
                moved = stored_like(value + sign * self.precision.relative * steps, value)
                found.append(self.gradient(name, self.function.run({name: moved})))
        return found

    def _jump(self, name: str) -> Array:
        """The least change of each element of a gradient that counts as a kink."""
        claim = np.nan_to_num(wide(self.gradient(name)), posinf=0.0, neginf=0.0)
        share = max(_JUMP, 8 * self.precision.relative)
        return np.asarray(share * (np.abs(claim) + size_of(claim) + self.seed_scale(name) / 50))

    @functools.cached_property
    def _continuous(self) -> list[str]:
        """The differentiated tensors, or else all floats, less the labels and masks that are stored as floats."""
        function = self.function

        def is_label(name: str) -> bool:
            value = function.values[name]
            if name not in function.wrt:
                return False
            return not self.gradient(name).any() and bool(value.any() and (value % 1 == 0).all())

        names = function.wrt or [name for name, value in function.values.items() if is_float(value)]
        return [name for name in names if not is_label(name)]
