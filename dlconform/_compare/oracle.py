"""The float64 oracle as a reference for every output and derivative of a case."""

import functools
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from dlconform._compare import kinks
from dlconform._compare.cancellation import in_both_precisions
from dlconform._compare.jitter import ROUNDINGS, Precision, jittered, largest_change, rms
from dlconform._compare.reference import Reference
from dlconform._compare.rounding import rounded_between_nodes
from dlconform._compare.tolerance import Tolerance
from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.dtypes import UNIT_ROUNDOFF, is_float
from dlconform._model.graph import Array
from dlconform._model.mismatch import Key
from dlconform._oracle.evaluation import evaluate, forward
from dlconform._oracle.registry import SUBJECTS
from dlconform._oracle.types import coarsest_float, float_dtype, integer_dtypes
from dlconform._oracle.undefined import undefined_elements

# Below this, a reference is what float64 leaves of terms that cancel exactly.
ORACLE_NOISE = 1e-11
_MOST_AMPLIFICATION = 32
_SMOOTH_SPREAD = 32
"""In budgets. In float32 and float64, jitter that crosses a kink changes a gradient by far more."""
_LUCKY_ROUNDING = 4
"""How much more another sound formula may lose than the oracle's does."""
_MANY_ELEMENTS = 256
"""So many are never all saturated."""


class OracleReference(Reference):
    concrete: ConcreteCase

    def __init__(self, concrete: ConcreteCase, arithmetic: str = "") -> None:
        self.concrete, self.call = concrete, concrete.call
        self.arithmetic = arithmetic
        self.precision = Precision.of(concrete, arithmetic)
        self._references = keyed(evaluate(concrete))
        self._spreads: list[dict[Key, Array]] = []
        self._narrow = {key: self._where_defined(key, self._tolerance(key, x)) for key, x in self._references.items()}

    def keys(self, field: str) -> list[Key]:
        return [key for key in self._references if key.field == field]

    def narrowest(self, key: Key) -> Tolerance:
        return self._narrow[key]

    def widening(self, key: Key) -> Iterator[Tolerance]:
        for tolerance in self._for_rounding(key):
            yield tolerance
        if (factor := self._last_slack()) > 1:
            yield (tolerance := replace(tolerance, budget=factor * tolerance.budget))
        if key.field == "gradients" and self._rough:
            yield replace(tolerance, free=tolerance.free | self._rough[key.name])
        # A mixed mode rounds between the steps of one operator, and a second derivative's terms cancel there.
        in_steps = self.arithmetic and (self.concrete.method == "second_order" or self.call.nested)
        if (self.concrete.is_generated or in_steps) and tolerance.budget.any():
            lost = self._floored(key, self._lost_to_cancellation[key])
            yield (tolerance := tolerance.widened(_LUCKY_ROUNDING * lost))
        if self.concrete.is_generated and self.concrete.graph.nodes[1:] and tolerance.budget.any():
            rounded = self._rounded_between_nodes[key]
            tolerance = replace(tolerance, may_overflow=tolerance.may_overflow | ~np.isfinite(rounded))
            yield tolerance.widened(largest_change(self._narrow[key].value, [rounded]))

    @functools.cached_property
    def _rounded_between_nodes(self) -> dict[Key, Array]:
        return keyed(rounded_between_nodes(self.concrete, self.precision))

    @functools.cached_property
    def _lost_to_cancellation(self) -> dict[Key, Array]:
        lost: dict[Key, Array] = {}
        digits = coarsest_float(self.concrete.graph, self.arithmetic)
        tail = ROUNDINGS[digits] / (2 * _LUCKY_ROUNDING)  # once widened, what a sweep allows
        for wide, single in (map(keyed, pair) for pair in in_both_precisions(self.concrete, tail)):
            for key in wide:
                lost[key] = largest_change(np.asarray(wide[key], np.float64), [single[key]], lost.get(key))
        scale = UNIT_ROUNDOFF[digits] / UNIT_ROUNDOFF["float32"]
        return {key: scale * each for key, each in lost.items()}

    def _last_slack(self) -> float:
        """For calls that a sound kernel may compute by a less accurate algorithm. A half format's budget covers it."""
        graph = self.concrete.graph
        slacks = ((node, SUBJECTS[node.op].slack) for node in (() if self.precision.roundings else graph.nodes))
        return max((each.factor for node, each in slacks if each and each._when and each._when(graph, node)), default=1)

    def _for_rounding(self, key: Key) -> Iterator[Tolerance]:
        yield from super().widening(key)
        narrow = self._narrow[key]
        is_deep_gradient = key.field == "gradients" and self.concrete.graph.nodes[1:] and narrow.budget.any()
        if is_deep_gradient and (amplified := self._amplification()) > 1:
            # Terms that cancel exactly still do so under jitter, as for a bias before a normalization. And where a
            # graph amplifies errors, a few random draws understate a rounding that many elements share.
            cancels = np.abs(narrow.value).max() <= max(narrow.budget.min(), ORACLE_NOISE)
            widest = self._widened(key, narrow, self.spread(key, self.jitter_pairs[-1]))
            yield replace(widest, budget=widest.budget * (amplified if cancels else max(1, amplified / 8)))

    def spread(self, key: Key, pairs: int) -> Array:
        while len(self._spreads) < pairs:
            spreads = dict(self._spreads[-1]) if self._spreads else {}
            for evaluation in jittered(self.concrete, self.precision.relative, len(self._spreads)):
                for each, value in keyed(evaluation).items():
                    spreads[each] = largest_change(self._narrow[each].value, [value], spreads.get(each))
            self._spreads.append(spreads)
        return self._spreads[pairs - 1][key]

    def label(self, key: Key) -> str:
        graph, method = self.concrete.graph, self.concrete.method
        if key.field == "inputs":
            return f"input {key.name}"
        if key.field == "gradients" and method != "forward_mode":
            return f"{'d2' if method == 'second_order' else 'd'}/d{key.name}"
        word = "output" if key.field == "outputs" else "tangent-of-tangent" if self.call.nested else "tangent"
        if len(graph.outputs) == 1:
            return word
        return f"{word}:{key.name}" if graph.params else f"{word}{graph.outputs.index(key.name)}"

    def dtypes(self, key: Key) -> tuple[str, ...]:
        graph, value = self.concrete.graph, self._references[key]
        if is_float(value):
            return float_dtype(graph, key.name), self.arithmetic
        return integer_dtypes(graph, key.name, {**self.concrete.params, **self.call.inputs, key.name: value})

    def updated_inputs(self) -> Collection[str | None]:
        return {*self.concrete.graph.outputs} | {
            name
            for node in (self.concrete.graph.nodes if self.call.training else ())
            for role, name in zip(SUBJECTS[node.op].input_names(len(node.inputs)), node.inputs, strict=False)
            if role in SUBJECTS[node.op].updates
        }

    def convention(self, key: Key, actual: Array) -> str:
        if not (self.concrete.meets_kinks and self._sides and key.field == "gradients"):
            return ""
        one, other = (side[key.name] for side in self._sides)
        kinked = kinks.jumps(one, other)
        if not kinked.any():
            return ""
        cotangent = next(iter(self.call.cotangents.values()))
        return kinks.convention(self.concrete.leaves[key.name], actual, cotangent, kinked, one)

    def _widened(self, key: Key, narrow: Tolerance, spread: Array) -> Tolerance:
        may_be_kinked = key.field == "gradients" and (
            self.concrete.meets_kinks or self.precision.roundings or (spread > _SMOOTH_SPREAD * narrow.budget).any()
        )
        valid = self._subgradients.get(key.name) if may_be_kinked else None  # probing takes many evaluations
        if valid is None or not valid.kinked.any():
            return super()._widened(key, narrow, spread)
        # At a kink the spread is the whole jump, which would admit anything.
        smooth = super()._widened(key, narrow, np.where(valid.kinked, 0.0, spread))
        low, high = (np.where(valid.kinked, end, narrow.value) for end in (valid.low, valid.high))
        at_kink = self.precision.budget(np.maximum(abs(low), abs(high)), self._seed_scale) + 2.0**-30 * (high - low)
        budget = np.where(valid.kinked, at_kink, smooth.budget)
        return replace(narrow, budget=budget, hull=(low, high), totals=valid.totals)

    def is_only_moved(self, output: str) -> bool:
        """Whether no operator on the way to this output rounds, but for casts, whose rounding is defined."""
        graph, needed = self.concrete.graph, {output}
        as_a_whole = graph.writes or not self.concrete.is_generated
        for node in graph.nodes[::-1]:
            if as_a_whole or not needed.isdisjoint(node.outputs):
                if not SUBJECTS[node.op].exact:
                    return False
                needed.update(node.operands)
        return not self.arithmetic

    def _tolerance(self, key: Key, value: Array) -> Tolerance:
        if key.field == "outputs" and (self.is_only_moved(key.name) or not is_float(value)):
            return replace(Tolerance.exactly(value), free=~np.isfinite(value))
        undefined: Array | bool = False
        if key.field == "gradients" and not np.isfinite(value).all() and self._sides:
            # The formula is 0/0 at the point itself. At a kink, as for the norm of zeros, NaN is a convention.
            one, other = (side[key.name] for side in self._sides)
            undefined = ~np.isfinite(value) & bool(kinks.jumps(one, other).any())
            value = np.where(np.isfinite(value), value, (one + other) / 2)
        tolerance = self.precision.around(value, self._tail_scale if key.field == "gradients" else 0.0)
        return replace(tolerance, may_overflow=undefined | (key.field == "gradients" and self._overflowing(value)))

    def _where_defined(self, key: Key, tolerance: Tolerance) -> Tolerance:
        """Frees what the frameworks leave open. An exact operator that says what that is binds NaN and infinity too."""
        graph = self.concrete.graph
        if key.field == "outputs":
            undefined = self._undefined.get(key.name, False)
            if not graph.nodes[1:] and SUBJECTS[graph.ops[0]].undefined and not tolerance.budget.any():
                tolerance = replace(tolerance, free=False)
        else:
            undefined = not self._undefined.keys() <= set(graph.outputs)
        return (
            replace(tolerance, free=tolerance.free | undefined, undefined=undefined) if np.any(undefined) else tolerance
        )

    @functools.cached_property
    def _undefined(self) -> Tensors:
        graph, training = self.concrete.graph, self.call.training
        if all(map(is_float, self._references.values())) and not any(SUBJECTS[op].undefined for op in graph.ops):
            return {}
        return undefined_elements(graph, forward(graph, self.concrete.leaves, training=training), training=training)

    def _overflowing(self, gradient: Array) -> Array | bool:
        """Where a gradient may be computed from an output that has overflowed: at that element if the shapes match."""
        limit, found = self.precision.largest * (1 - 2 * self.precision.relative), np.asarray(False)
        for key in self.keys("outputs"):
            beyond = ~(np.abs(self._references[key]) < limit)
            found = found | (
                beyond if beyond.shape == gradient.shape and not self.concrete.graph.nodes[1:] else beyond.any()
            )
        return found

    @functools.cached_property
    def _seed_scale(self) -> float:
        return max(map(rms, (self.call.cotangents or self.call.tangents).values()), default=0.0)

    @functools.cached_property
    def _tail_scale(self) -> float:
        """What a saturated slope is accurate relative to. A mean of many terms scales all slopes down, and so this."""
        gradients = [self._references[key] for key in self.keys("gradients")]
        if self.concrete.graph.nodes[1:] or max((each.size for each in gradients), default=0) < _MANY_ELEMENTS:
            return self._seed_scale
        peak = max(float(np.abs(each).max(initial=0.0)) for each in gradients)
        return min(self._seed_scale, peak) if peak > ORACLE_NOISE else self._seed_scale

    @functools.cached_property
    def _sides(self) -> tuple[Tensors, Tensors] | None:
        """None where probing is pointless: a network's kinks lie inside it, where jitter finds them."""
        concrete = self.concrete
        return kinks.either_side(concrete) if concrete.method == "run" and len(concrete.graph.nodes) == 1 else None

    @functools.cached_property
    def _rough(self) -> Tensors:
        concrete = self.concrete
        at_special_points = concrete.method == "second_order" and concrete.meets_kinks
        return kinks.without_second_derivative(concrete) if at_special_points else {}

    @functools.cached_property
    def _subgradients(self) -> dict[str, kinks.Subgradients]:
        one, other = self._sides or ({}, {})
        kinked = any(kinks.jumps(one[name], other[name]).any() for name in one)
        return kinks.subgradients(self.concrete) if kinked or (one and kinks.ranks_matter(self.concrete)) else {}

    def _amplification(self) -> float:
        """How many times its narrow budget the most sensitive tensor typically moves under jitter."""
        budgets = {key: tolerance.budget for key, tolerance in self._narrow.items() if tolerance.budget.any()}
        ratios = [np.median(self.spread(key, self.jitter_pairs[-1])) / np.median(budgets[key]) for key in budgets]
        return float(np.clip(max(ratios), 1, _MOST_AMPLIFICATION))


def keyed(evaluation: tuple[Tensors, Tensors]) -> dict[Key, Array]:
    outputs, gradients = evaluation
    keyed = {Key("outputs", name): value for name, value in outputs.items()}
    return keyed | {Key("gradients", name): value for name, value in gradients.items()}
