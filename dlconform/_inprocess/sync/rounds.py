"""Pushes of all weights at once: the user's own, and then new ones, after the replica has run."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dlconform._compare.comparison import compare, wrong_form
from dlconform._compare.function import coarsest, wide
from dlconform._compare.jitter import Precision
from dlconform._inprocess.errors import BadValue, CallRaised
from dlconform._inprocess.program import same
from dlconform._inprocess.results import ResultCollector
from dlconform._inprocess.sync import draws
from dlconform._inprocess.sync.pair import Pair, Push, Sizes, distance, in_budgets, is_finite, largest
from dlconform._inprocess.sync.probes import Probes
from dlconform._model.concrete import Tensors
from dlconform._model.dtypes import dtype_of, is_float
from dlconform._model.mismatch import Cause, Mismatch

_ROUNDS = {
    "first-push": "with the source's own weights",
    "second-push": "after new weights were pushed",
    "third-push": "after new weights were pushed again",
}
_LARGER = "after larger weights were pushed"
_STRENGTHS = (1.0, 0.25, 0.05)
_FURTHER_BASES = 3
_REPEATS = 3
# Outputs that differ by more than this share, from one set of weights, do not differ by rounding at random.
_GROSS = 0.05
_SHARED = Cause(
    "shared",
    "they share memory, or the replica reads the source",
    "If the replica is to keep its weights while the source trains on, copy them",
)
_WRITES_SOURCE = Cause("writes-source", "sync writes to the source", "Cast, merge and fold in a copy")
_LATE = Cause(
    "late",
    "the replica is right only after a second sync",
    "Wait until the push has ended, and pack or fold after the new weights are in",
)
_ACCUMULATES = Cause(
    "accumulates",
    "each sync changes the replica further",
    "Write the replica's weights anew, and do not add to them or convert them in place",
)


@dataclass
class Rounds:
    pair: Pair
    collector: ResultCollector
    first: Push
    """Of the user's own weights."""

    def __post_init__(self) -> None:
        repeats = [self.pair.actual() for _ in range(_REPEATS)]
        self._flicker = {name: max(distance(x, self.first.actual)[name] for x in repeats) for name in self.first.actual}
        if _is_gross(self._flicker, self.first):
            raise BadValue("replica gives other outputs on each call. Turn off its dropout, sampling and KV cache")
        self._pushes = [self.first]
        self._bases: list[Probes] = []
        self.wrong: Probes | None = None
        """At weights with which the replica differs from the source."""
        self.explained = False
        """Whether a fault of the push as a whole was found, which no single tensor is to blame for."""

    def run(self) -> None:
        pair = self.pair
        pair.progress.stage("pushing new weights")
        if any(weight.rebinds for weight in pair.weights.values()):
            self._choose_how_to_write()
        for seed in range(1, len(_ROUNDS)):
            values = self._drawn(seed)
            pair.write(values)
            if seed == 1:
                self._check_apart()
            pair.synchronize()
            if not self._source_is_intact(values):
                self.explained = True
                return
            actual = pair.actual()
            self._pushes.append(Push(pair, values, None, pair.expected(values), actual))
        self.collector.add("intact")
        self._check_second_sync(self._pushes[-1])

    @property
    def source_moves(self) -> bool:
        return not same(self.first.expected, self._pushes[-1].expected)

    def bases(self) -> Iterator[Probes]:
        """Further ones are for what the first does not show: other weights send the inputs to other experts."""
        for at in range(1 + _FURTHER_BASES):
            if at == len(self._bases):
                values = self._drawn(len(_ROUNDS) + at)
                values = {name: draws.enlarged(each) for name, each in values.items()} if at % 2 else values
                self._bases.append(Probes(self.pair.settled(values), self._flicker))
            if is_finite(self._bases[at].base.expected) and (not at or is_finite(self._bases[at].base.actual)):
                yield self._bases[at]

    def compare(self) -> dict[str, Mismatch | None]:
        """By variant."""
        found, before = {}, None
        base = self.pair.settled(self._pushes[-1].values)
        self._bases.append(Probes(base, self._flicker))
        for push, (variant, phrase) in zip(self._pushes, _ROUNDS.items(), strict=True):
            mismatch = None
            if push.outside(base.noise):
                again = base if push is self._pushes[-1] else self.pair.settled(push.values)
                if mismatch := again.mismatch(base.noise):
                    self.wrong = self._bases[0] if again is base else Probes(again, self._flicker)
                elif self._differ(push, again):  # it was wrong only that time
                    mismatch = push.outside(again.noise)
            mismatch = mismatch and replace(mismatch, remark=", as in the source").when(phrase)
            if mismatch and before and not self._differ(before, push):
                remark = ". The replica still computes as it did before that sync"
                mismatch = replace(mismatch, diagnosis="stale-weights", remark=remark)
            found[variant], before = mismatch, push
        # Small matrices may keep a layer's output, and its faults, below the noise of the others.
        for probes in itertools.islice(self.bases(), 1, 2) if self._bases[0].is_coarse and not self.wrong else ():
            mismatch = probes.base.mismatch(probes.base.noise)
            self.wrong = probes if mismatch else None
            found["larger-weights"] = mismatch and replace(mismatch, remark=", as in the source").when(_LARGER)
        return found

    def _differ(self, one: Push, other: Push) -> bool:
        return in_budgets(distance(one.actual, other.actual), one.budgets(self._flicker)) > 1

    def _drawn(self, seed: int) -> Tensors:
        for strength in _STRENGTHS:
            rng = np.random.default_rng(seed)
            values = {name: draws.redrawn(each, rng, strength) for name, each in self.first.values.items()}
            with contextlib.suppress(CallRaised):
                if is_finite(self.pair.expected(values)):
                    # What a pass derives from the weights must be as old as after an optimizer's step.
                    self.pair.expected(self.first.values)
                    return values
        raise BadValue("source raises or gives NaN once its weights change. Name those that must not in ignore=")

    def _choose_how_to_write(self) -> None:
        """Training makes a new pytree at each step, and so does this check, unless the code reads only the old one."""
        pair, values = self.pair, self._drawn(0)
        rebound = pair.push(values)
        pair.push(self.first.values)
        self._write_in_place(True)
        source_needs_it = not same(pair.expected(values), rebound.expected)
        only_sync_needs_it = not (self._differ(self.first, rebound) or self._has_moved())
        in_place = source_needs_it or (only_sync_needs_it and self._differ(self.first, pair.push(values)))
        pair.push(self.first.values)
        self._write_in_place(in_place)

    def _write_in_place(self, in_place: bool) -> None:
        for weight in self.pair.weights.values():
            weight.in_place = in_place

    def _has_moved(self) -> bool:
        return in_budgets(distance(self.pair.actual(), self.first.actual), self.first.budgets(self._flicker)) > 1

    def _check_apart(self) -> None:
        if self._has_moved():
            message = "the replica changed with the source before sync was called, so sync was not put to the test"
            self.collector.add("apart", outcome="void", message=message, cause=_SHARED)
        else:
            self.collector.add("apart")

    def _source_is_intact(self, values: Tensors) -> bool:
        """An adapter that is merged and taken out again leaves rounding errors, which pass."""
        intact = True
        for name, weight in self.pair.weights.items():
            now, written = weight.read(), values[name]
            if now is None or (dtype_of(now) == dtype_of(written) and same({name: now}, {name: written})):
                continue
            self.pair.rewrites = True
            precision = Precision.of_dtype(coarsest([dtype_of(written)]) or "float64")
            mismatch = wrong_form(name, now, written.shape, [dtype_of(written)]) or (
                compare(name, now, precision.around(wide(written))) if is_float(now) else None
            )
            if mismatch:
                intact = False
                mismatch = replace(mismatch, diagnosis="input-modified", causes=()).when("after sync")
                self.collector.add(f"intact:{name}", mismatch, cause=_WRITES_SOURCE, notes={"tensor": name})
        return intact

    def _check_second_sync(self, push: Push) -> None:
        second, third = (self.pair.push(push.values, expected=push.expected) for _ in range(2))
        moves = self._differ(push, second), self._differ(second, third)
        self.pair.settles = moves[0] and not moves[1]
        statement = "with the source unchanged, a second sync changes what the replica computes"
        if all(moves) and _is_gross(distance(third.actual, second.actual), push):
            self.explained = True
            self.collector.add("again", Mismatch("not-repeatable", statement), cause=_ACCUMULATES)
        elif self.pair.settles and push.outside(second.noise) and not second.mismatch():
            self.collector.add("again", Mismatch("stale-weights", statement), cause=_LATE)
        else:
            self.collector.add("again")


def _is_gross(sizes: Sizes, push: Push) -> bool:
    return any(size > _GROSS * largest(push.expected[name]) for name, size in sizes.items())
