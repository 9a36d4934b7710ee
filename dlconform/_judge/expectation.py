"""What the oracle expects of a trial: bounds for every output and derivative."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from dlconform._catalog.registry import SUBJECTS
from dlconform._dtypes import is_float
from dlconform._graph import Array
from dlconform._judge import kinks
from dlconform._judge.bounds import Bounds
from dlconform._judge.budget import Precision, jittered, rms
from dlconform._judge.oracle import Tensors, Trial, evaluate

# Below this, a reference is what float64 leaves of terms that cancel exactly.
ORACLE_NOISE = 1e-11
_JITTER_PAIRS = (1, 4)
_SPREAD_FACTOR = 2.0
_MOST_AMPLIFICATION = 32


class Key(NamedTuple):
    """A tensor of a Run."""

    field: Literal["outputs", "gradients"]
    name: str


class Expectation:
    """Most results lie within the narrowest bounds, which cost one evaluation; wider ones are derived on demand."""

    def __init__(self, trial: Trial, arithmetic: str = "") -> None:
        self.trial = trial
        self.arithmetic = arithmetic
        self.precision = Precision.of(trial, arithmetic)
        self._references = _keyed(evaluate(trial))
        self._spreads: list[dict[Key, Array]] = []
        self._overflows = not all(self.precision.holds(self._references[key]).all() for key in self.keys("outputs"))
        self._narrow = {key: self._bounds(key, value) for key, value in self._references.items()}

    def keys(self, field: str) -> list[Key]:
        return [key for key in self._references if key.field == field]

    def is_float(self, key: Key) -> bool:
        return is_float(self._references[key])

    def label(self, key: Key) -> str:
        """The tensor's name in messages and known defects."""
        graph, method = self.trial.graph, self.trial.method
        if key.field == "gradients" and method != "forward_mode":
            return f"{'d2' if method == 'second_order' else 'd'}/d{key.name}"
        word = "output" if key.field == "outputs" else "tangent"
        if len(graph.outputs) == 1:
            return word
        return f"{word}:{key.name}" if graph.params else f"{word}{graph.outputs.index(key.name)}"

    def narrowest(self, key: Key) -> Bounds:
        return self._narrow[key]

    def widest(self, key: Key) -> Bounds:
        return [*self.widening(key)][-1]

    def widening(self, key: Key) -> Iterator[Bounds]:
        """Ever wider bounds for one pass. A result is right if any of them admits it."""
        narrow = self._narrow[key]
        yield narrow
        if not narrow.budget.any():
            return
        valid = self._subgradients.get(key.name) if key.field == "gradients" else None
        for pairs in _JITTER_PAIRS:
            spread = self._spread(pairs)[key]
            # A few draws can leave one element's spread small by chance.
            spread = np.maximum(spread, np.median(spread if valid is None else np.where(valid.kinked, 0.0, spread)))
            if valid is None or not valid.kinked.any():
                yield replace(narrow, budget=narrow.budget + _SPREAD_FACTOR * spread)
                continue
            # At a kink the spread is the whole jump, which would admit anything.
            low, high = (np.where(valid.kinked, end, narrow.value) for end in (valid.low, valid.high))
            at_kink = self.precision.budget(np.maximum(abs(low), abs(high)), self._seed_scale) + 2.0**-30 * (high - low)
            yield replace(
                narrow,
                budget=np.where(valid.kinked, at_kink, narrow.budget + _SPREAD_FACTOR * spread),
                hull=(low, high),
                totals=valid.totals,
            )
        if key.field == "gradients" and self.trial.graph.nodes[1:] and (amplified := self._amplification()) > 1:
            # Terms that cancel exactly still do so under jitter, as for a bias before a normalization. And where a
            # graph amplifies errors, a few random draws understate a rounding that many elements share.
            cancels = np.abs(narrow.value).max() <= max(narrow.budget.min(), ORACLE_NOISE)
            factor = amplified if cancels else max(1, amplified / 8)
            yield replace(narrow, budget=(narrow.budget + _SPREAD_FACTOR * spread) * factor)

    def convention(self, key: Key, actual: Array) -> str:
        """The subgradient that `actual` holds, in words; empty if the trial meets no kink."""
        if not (self.trial.meets_kinks and self._sides and key.field == "gradients"):
            return ""
        one, other = (side[key.name] for side in self._sides)
        kinked = kinks.jumps(one, other)
        if not kinked.any():
            return ""
        cotangent = next(iter(self.trial.call.cotangents.values()))
        return kinks.convention(self.trial.leaves[key.name], actual, cotangent, kinked, one)

    def _bounds(self, key: Key, value: Array) -> Bounds:
        graph = self.trial.graph
        exact = not self.arithmetic and all(SUBJECTS[op].exact for op in graph.ops)
        if key.field == "outputs" and (exact or not is_float(value)):
            return replace(Bounds.exactly(value), free=~np.isfinite(value))
        undefined: Array | bool = False
        if key.field == "gradients" and not np.isfinite(value).all() and self._sides:
            # The formula is 0/0 at the point itself. At a kink, as for the norm of zeros, NaN is a convention.
            one, other = (side[key.name] for side in self._sides)
            undefined = ~np.isfinite(value) & bool(kinks.jumps(one, other).any())
            value = np.where(np.isfinite(value), value, (one + other) / 2)
        budget = self.precision.budget(value, self._seed_scale if key.field == "gradients" else 0.0)
        may_overflow = undefined | (self._overflows and key.field == "gradients")
        return Bounds(value, budget, ~self.precision.holds(value), may_overflow)

    @functools.cached_property
    def _seed_scale(self) -> float:
        call = self.trial.call
        return max(map(rms, (call.cotangents or call.tangents).values()), default=0.0)

    @functools.cached_property
    def _sides(self) -> tuple[Tensors, Tensors] | None:
        """None where probing is pointless: a network's kinks lie inside it, where jitter finds them."""
        trial = self.trial
        return kinks.either_side(trial) if trial.method == "run" and len(trial.graph.nodes) == 1 else None

    @functools.cached_property
    def _subgradients(self) -> dict[str, kinks.Subgradients]:
        one, other = self._sides or ({}, {})
        kinked = any(kinks.jumps(one[name], other[name]).any() for name in one)
        return kinks.subgradients(self.trial) if kinked or (one and kinks.ranks_matter(self.trial)) else {}

    def _amplification(self) -> float:
        """How many times its narrow budget the most sensitive tensor typically moves under jitter."""
        spreads = self._spread(_JITTER_PAIRS[-1])
        budgets = {key: bounds.budget for key, bounds in self._narrow.items() if bounds.budget.any()}
        ratios = [np.median(spreads[key]) / np.median(budgets[key]) for key in budgets]
        return float(np.clip(max(ratios), 1, _MOST_AMPLIFICATION))

    def _spread(self, pairs: int) -> dict[Key, Array]:
        """The largest change of each element over this many pairs of jittered evaluations."""
        while len(self._spreads) < pairs:
            spread = dict(self._spreads[-1]) if self._spreads else {}
            for evaluation in jittered(self.trial, self.precision.relative, len(self._spreads)):
                for key, value in _keyed(evaluation).items():
                    with np.errstate(invalid="ignore"):
                        change = np.nan_to_num(np.abs(value - self._narrow[key].value), posinf=0.0)
                    spread[key] = np.maximum(spread.get(key, 0.0), change)
            self._spreads.append(spread)
        return self._spreads[pairs - 1]


def _keyed(evaluation: tuple[Tensors, Tensors]) -> dict[Key, Array]:
    outputs, gradients = evaluation
    keyed = {Key("outputs", name): value for name, value in outputs.items()}
    return keyed | {Key("gradients", name): value for name, value in gradients.items()}
