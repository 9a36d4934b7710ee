"""Judges what a framework gave against what the oracle expects."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dlconform._catalog.registry import SUBJECTS
from dlconform._graph import Array, Graph
from dlconform._interface import Bfloat16, Call, Run
from dlconform._judge.bounds import Bounds
from dlconform._judge.diagnosis import Finding, Suspect, diagnose
from dlconform._judge.expectation import ORACLE_NOISE, Expectation, Key


@dataclass
class Verdict:
    findings: list[Finding] = field(default_factory=list)
    void: list[str] = field(default_factory=list)
    """Tensors whose budget is so wide that zeros would have passed."""
    notes: dict[str, str] = field(default_factory=dict)
    errors: dict[Key, float] = field(default_factory=dict)
    """Each tensor's worst error, in budgets."""

    @property
    def outputs_are_right(self) -> bool:
        return all(finding.key and finding.key[0] == "gradients" for finding in self.findings)


def judge(expected: Expectation, run: Run) -> Verdict:
    """Gradients are judged only if the outputs are right: otherwise they belong to another function."""
    verdict = Verdict()
    for kind in ("outputs", "gradients"):
        for key in expected.keys(kind):
            if finding := _judge_tensor(expected, key, getattr(run, kind).get(key.name), verdict):
                verdict.findings.append(replace(finding, key=key, tensor=expected.label(key)))
        if verdict.findings:
            return verdict
    updated = _updated_in_place(expected.trial.graph) if expected.trial.call.training else set()
    for name, after in run.inputs.items():
        before = expected.trial.call.inputs[name]
        if name in updated or np.array_equal(after, before):
            continue
        if finding := compare(f"input {name}", after, Bounds.exactly(before)):
            verdict.findings.append(replace(finding, diagnosis="input-modified", key=("inputs", name)))
    return verdict


def judge_repeated(expected: Expectation, runs: Sequence[Run]) -> Verdict:
    """Judge the first run, and hold the second to the same answer. It may round otherwise, as atomic adds do."""
    first, second = runs
    verdict = judge(expected, first)
    if verdict.findings or identical(first, second):
        return verdict
    verdict.notes["rounding"] = "a second run rounds differently"
    verdict.findings = [
        replace(
            finding, diagnosis="not-repeatable", message=f"the first run is right; in the second, {finding.message}"
        )
        for finding in judge(expected, second).findings
    ]
    return verdict


def compare(label: str, actual: Array, bounds: Bounds, suspects: Sequence[Suspect] = ()) -> Finding | None:
    """The fault in one tensor that is not a gradient, if it has any."""
    if actual.shape != bounds.value.shape:
        return _wrong_shape(label, actual, bounds)
    values = np.asarray(actual, np.float64)
    return None if bounds.admits(values) else diagnose(label, values, bounds, suspects=suspects)


def identical(one: Run, other: Run) -> bool:
    def same(left: Array | None, right: Array | None) -> bool:
        if left is None or right is None:
            return left is right
        return (left.shape, left.dtype, left.tobytes()) == (right.shape, right.dtype, right.tobytes())

    pairs = ((one.outputs, other.outputs), (one.gradients, other.gradients), (one.inputs, other.inputs))
    return all(a.keys() == b.keys() and all(same(a[name], b[name]) for name in a) for a, b in pairs)


def _updated_in_place(graph: Graph) -> set[str | None]:
    return {
        name
        for node in graph.nodes
        for role, name in zip(SUBJECTS[node.op].input_names(len(node.inputs)), node.inputs, strict=False)
        if role in SUBJECTS[node.op].updates
    }


def _judge_tensor(expected: Expectation, key: Key, actual: Array | None, verdict: Verdict) -> Finding | None:
    label, gradient = expected.label(key), key.field == "gradients"
    single = expected.narrowest(key)
    if actual is None:
        if gradient and any(bounds.admits(np.zeros(single.value.shape)) for bounds in expected.widening(key)):
            verdict.void += [label] if single.is_void(ORACLE_NOISE) else []
            return None
        peak = single.value.flat[np.argmax(np.abs(single.value))] if single.value.size else 0.0
        message = f"{label} is None, should be a tensor with values such as {peak:.4g}"
        return Finding("missing-gradient" if gradient else "wrong-shape", message, bounds=single)
    if actual.shape != single.value.shape:
        return _wrong_shape(label, actual, single)
    if finding := _wrong_dtype(expected, key, actual):
        return finding

    values = np.asarray(actual, np.float64)
    for single in expected.widening(key):
        bounds = _in_buffer(expected, single) if gradient else single
        verdict.errors[key] = bounds.worst(values)
        if verdict.errors[key] <= 1 and bounds.broken_tie(values) is None:
            verdict.void += [label] if single.is_void(ORACLE_NOISE) else []
            if convention := expected.convention(key, values):
                verdict.notes.setdefault("kink", convention)
            return None
    suspects = buffer_faults(expected.trial.call, single, expected.precision.relative) if gradient else []
    return diagnose(label, values, bounds, gradient=gradient, suspects=suspects)


def _in_buffer(expected: Expectation, single: Bounds) -> Bounds:
    call = expected.trial.call
    return single.added_to(call.prefill or 0.0, call.passes, expected.precision.relative) if call.accumulate else single


def buffer_faults(call: Call, single: Bounds, relative: float) -> list[Suspect]:
    start = call.prefill or 0.0
    suspects = []
    if call.prefill is not None:
        untouched = Bounds.exactly(np.full(single.value.shape, start))
        suspects.append(Suspect("buffer-not-written", untouched, "the buffer still holds what it was filled with"))
    if call.accumulate:
        states = [
            (0.0, 1, "the buffer holds the last pass alone"),
            (start, 1, "only one pass was added"),
            (0.0, call.passes, "what the buffer held was discarded"),
        ]
        suspects += [Suspect("not-accumulated", single.added_to(a, n, relative), why) for a, n, why in states]
    elif call.prefill is not None:
        added = single.added_to(start, 1, relative)
        suspects.append(Suspect("buffer-not-written", added, "the gradient was added to the buffer, not written to it"))
    return suspects


def _wrong_shape(label: str, actual: Array, bounds: Bounds) -> Finding:
    return Finding(
        "wrong-shape", f"{label} has shape {actual.shape}, should be {bounds.value.shape}", label, bounds=bounds
    )


@functools.cache
def _name_of(dtype: np.dtype[Any]) -> str:
    return dtype.name


def _wrong_dtype(expected: Expectation, key: Key, actual: Array) -> Finding | None:
    seen = "bfloat16" if isinstance(actual, Bfloat16) else _name_of(actual.dtype)
    right = expected.trial.graph.dtype
    if seen in (right, expected.arithmetic) or not expected.is_float(key):
        return None
    return Finding("wrong-dtype", f"{expected.label(key)} is {seen}, should be {right}")
