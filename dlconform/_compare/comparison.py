"""Compares a run with a reference."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dlconform._compare.bias import whole_tensor_fault
from dlconform._compare.diagnosis import Suspect, diagnose
from dlconform._compare.oracle import ORACLE_NOISE
from dlconform._compare.reference import Reference
from dlconform._compare.tolerance import ExactIntegers, Tolerance
from dlconform._compare.wording import left_open
from dlconform._model.call import Call, Run
from dlconform._model.concrete import ConcreteCase
from dlconform._model.dtypes import INTEGERS, dtype_of
from dlconform._model.graph import Array, Shape
from dlconform._model.mismatch import Cause, Key, Mismatch


@dataclass
class Comparison:
    mismatches: list[Mismatch] = field(default_factory=list)
    void: list[str] = field(default_factory=list)
    """Tensors whose budget is so wide that zeros would have passed."""
    notes: dict[str, str] = field(default_factory=dict)
    errors: dict[Key, float] = field(default_factory=dict)
    """Each tensor's worst error, in budgets."""
    source: object = None
    """The executor's answer that was compared. A failure's script replays the calls up to it."""
    concrete: ConcreteCase | None = None
    """What that answer should have computed."""
    rest: Callable[[], list[Mismatch]] = list
    """Finds the faults behind the mismatches, such as wrong gradients of a wrong output. They are mostly
    consequences, so they count only where known defects explain the mismatches."""
    batch: tuple[str, ...] = ()
    """The ids of the cases that ran as one graph, if the mismatches show only then."""
    unsettled: dict[Key, tuple[str, Tolerance]] = field(default_factory=dict)
    """What the run gave where the reference cannot tell, such as for the argmax of a NaN, with the tensor's name."""

    def disagreement(self, other: "Comparison") -> "Comparison":
        """With a mismatch for each tensor whose unsettled elements are not those of the other run."""
        cause = Cause("disagrees", "no standard settles this, but the baseline gives that")
        found = (
            (key, compare(label, own.value, other.unsettled[key][1]))
            for key, (label, own) in self.unsettled.items()
            if key in other.unsettled
        )
        return replace(self, mismatches=[replace(each, key=key).because(cause) for key, each in found if each])

    @property
    def outputs_are_right(self) -> bool:
        return all(mismatch.key and mismatch.key.field == "gradients" for mismatch in self.mismatches)


def judge(expected: Reference, run: Run) -> Comparison:
    """The faults of the outputs; if there are none, those of the gradients; if there are none, modified inputs."""
    comparison = Comparison(source=run, concrete=expected.concrete)
    stages = _stages(expected, run, comparison)
    comparison.mismatches = next(filter(None, stages), [])
    if comparison.mismatches:
        comparison.rest = functools.cache(lambda: [mismatch for stage in stages for mismatch in stage])
    return comparison


def _stages(expected: Reference, run: Run, comparison: Comparison) -> Iterator[list[Mismatch]]:
    mistyped: list[tuple[Key, Array]] = []
    for kind in ("outputs", "gradients"):
        found = []
        for key in expected.keys(kind):
            actual = getattr(run, kind).get(key.name)
            if mismatch := _judge_tensor(expected, key, actual, comparison):
                found.append(_located(expected, key, mismatch))
                mistyped += [(key, actual)] if mismatch.dtype else []
        yield found
    yield modified_inputs(expected, run)
    values = ((key, _judge_values(expected, key, actual, comparison)) for key, actual in mistyped)
    yield [_located(expected, key, mismatch) for key, mismatch in values if mismatch]


def _located(expected: Reference, key: Key, mismatch: Mismatch) -> Mismatch:
    """With the tensor's name, and the inputs' values at its wrong elements."""
    mask = mismatch.deviation.mask if mismatch.deviation else None
    inputs = {
        name: (float(values[mask].min()), float(values[mask].max()))
        for name, values in expected.call.inputs.items()
        if mask is not None and values.shape == mask.shape and mask.any()
    }
    return replace(mismatch, key=key, tensor=expected.label(key), inputs=inputs)


def judge_repeated(expected: Reference, runs: Sequence[Run]) -> Comparison:
    """Judge the first run, and hold the second to the same answer. It may round otherwise, as atomic adds do."""
    first, second = runs
    comparison = judge(expected, first)
    if identical(first, second):
        return comparison
    phrase = "the first run is right; in the second"
    if not comparison.mismatches:
        again = judge(expected, second)
        comparison.notes["rounding"] = "a second run rounds differently"
        mismatches = [replace(each, diagnosis="not-repeatable").when(phrase) for each in again.mismatches]
        return replace(comparison, mismatches=mismatches, source=second, rest=again.rest)

    def rest() -> list[Mismatch]:
        wrong, again = {each.key for each in (*comparison.mismatches, *comparison.rest())}, judge(expected, second)
        return comparison.rest() + [
            each.when("in a second run")
            if each.key in wrong
            else replace(each, diagnosis="not-repeatable").when(phrase)
            for each in (*again.mismatches, *again.rest())
        ]

    return replace(comparison, rest=rest)


def unrepeated(expected: Reference, second: Run, phrase: str) -> list[Mismatch]:
    """The faults of a second run, where the first had none. `phrase` opens their sentences."""
    return [replace(each, diagnosis="not-repeatable").when(phrase) for each in judge(expected, second).mismatches]


def modified_inputs(expected: Reference, run: Run) -> list[Mismatch]:
    """The inputs and cotangents that the run wrote to, and should not have."""
    before, updated = expected.call.cotangents | expected.call.inputs, expected.updated_inputs()
    return [
        replace(mismatch, diagnosis="input-modified", key=key)
        for key in (Key("inputs", name) for name in run.inputs if name not in updated)
        if (mismatch := compare_exactly(expected.label(key), run.inputs[key.name], before[key.name]))
    ]


def compare_exactly(label: str, actual: Array, expected: Array) -> Mismatch | None:
    if np.array_equal(actual, expected):
        return None
    return compare(label, actual, replace(Tolerance.exactly(expected), free=np.isnan(expected)))


def compare(label: str, actual: Array, tolerance: Tolerance, suspects: Sequence[Suspect] = ()) -> Mismatch | None:
    """The fault in one tensor that is not a gradient, if it has any."""
    if mismatch := wrong_form(label, actual, tolerance.value.shape):
        return mismatch
    values = tolerance.comparable(actual)
    return None if tolerance.admits(values) else diagnose(label, values, tolerance, suspects=suspects)


def identical(one: Run, other: Run) -> bool:
    def same(left: Array | None, right: Array | None) -> bool:
        if left is None or right is None:
            return left is right
        return (left.shape, left.dtype, left.tobytes()) == (right.shape, right.dtype, right.tobytes())

    pairs = ((one.outputs, other.outputs), (one.gradients, other.gradients), (one.inputs, other.inputs))
    return all(a.keys() == b.keys() and all(same(a[name], b[name]) for name in a) for a, b in pairs)


def _judge_tensor(expected: Reference, key: Key, actual: Array | None, comparison: Comparison) -> Mismatch | None:
    label, gradient = expected.label(key), key.field == "gradients"
    single = expected.narrowest(key)
    if actual is None:
        if gradient and any(tolerance.admits(np.zeros(single.value.shape)) for tolerance in expected.widening(key)):
            comparison.void += [label] if single.is_void(ORACLE_NOISE) else []
            return None
        peak = single.value.flat[np.argmax(np.abs(single.value))] if single.value.size else 0.0
        message = f"{label} is None, should be a tensor with values such as {peak:.4g}"
        return Mismatch("missing-gradient" if gradient else "wrong-shape", message, shape=single.value.shape)
    if mismatch := wrong_form(label, actual, single.value.shape, expected.dtypes(key)):
        return mismatch
    return _judge_values(expected, key, actual, comparison)


@np.errstate(over="ignore", invalid="ignore")  # budgets near the largest float64
def _judge_values(expected: Reference, key: Key, actual: Array, comparison: Comparison) -> Mismatch | None:
    label, gradient, values = expected.label(key), key.field == "gradients", expected.narrowest(key).comparable(actual)
    for single in expected.widening(key):
        if isinstance(single, ExactIntegers) and dtype_of(actual) in {*expected.dtypes(key)[1:]}.intersection(INTEGERS):
            single = single.in_width_of(actual)
        tolerance = _in_buffer(expected, single) if gradient else single
        comparison.errors[key] = tolerance.worst(values)
        if comparison.errors[key] <= 1 and tolerance.broken_tie(values) is None:
            comparison.void += [label] if single.is_void(ORACLE_NOISE) else []
            if np.any(single.undefined) and (note := left_open(label, values, single.value, single.undefined)):
                comparison.notes.setdefault("undefined", note)
            comparison.notes = expected.notes(key, values) | comparison.notes
            if (unsettled := expected.unsettled(key)) is not None:
                comparison.unsettled[key] = label, replace(Tolerance.exactly(actual), free=~unsettled)
            in_buffer = gradient and expected.call.accumulate
            return None if in_buffer else whole_tensor_fault(expected, key, values, tolerance)
    suspects = _buffer_faults(expected.call, single, expected.precision.relative) if gradient else []
    return diagnose(label, values, tolerance, gradient=gradient, suspects=suspects)


def _in_buffer(expected: Reference, single: Tolerance) -> Tolerance:
    call = expected.call
    return single.added_to(call.prefill or 0.0, call.passes, expected.precision.relative) if call.accumulate else single


def _buffer_faults(call: Call, single: Tolerance, relative: float) -> list[Suspect]:
    """What a gradient buffer would hold if backward mishandled it."""
    start = call.prefill or 0.0
    suspects = []
    if call.prefill is not None:
        cause = Cause("untouched", "the buffer still holds what it was filled with")
        suspects.append(Suspect("buffer-not-written", Tolerance.exactly(np.full(single.value.shape, start)), cause))
    if call.accumulate:
        states = [
            (0.0, 1, Cause("last-pass", "the buffer holds the last pass alone")),
            (start, 1, Cause("one-pass", "only one pass was added")),
            (0.0, call.passes, Cause("discarded", "what the buffer held was discarded")),
        ]
        suspects += [Suspect("not-accumulated", single.added_to(a, n, relative), why) for a, n, why in states]
    elif call.prefill is not None:
        cause = Cause("added", "the gradient was added to the buffer, not written to it")
        suspects.append(Suspect("buffer-not-written", single.added_to(start, 1, relative), cause))
    return suspects


def wrong_form(label: str, actual: Array, shape: Shape, dtypes: Sequence[str] = ()) -> Mismatch | None:
    """The fault in a tensor's shape or dtype, if it has any."""
    if actual.shape != shape:
        return Mismatch("wrong-shape", f"{label} has shape {actual.shape}, should be {shape}", label, shape=shape)
    if dtypes and dtype_of(actual) not in dtypes:
        return Mismatch("wrong-dtype", f"{label} is {dtype_of(actual)}, should be {dtypes[0]}", label, dtype=dtypes[0])
    return None
