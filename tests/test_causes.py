"""Failures are grouped as one cause for each fault, with what sets them apart from the passes."""

from dataclasses import replace

import pytest
from report_samples import result

from dlconform.reports._causes import causes


def titles(*results):
    return [cause.title for cause in causes(results)]


def failing(op, size=3, relative=0.5, scaled=False, **fields):
    facts = {"tensor": "d/dx", "diagnosis": "wrong-value", "relative": relative} | (
        {"scale": 1 + relative} if scaled else {}
    )
    return result(op, "fail", size=size, mismatches=[facts], **fields)


def test_unrelated_faults_stay_apart_and_one_operators_diagnoses_join():
    diagnoses = ("wrong-value", "precision", "scaled")
    results = [failing(f"Op{n}", kind, n / 7, diagnosis=kind) for n in range(18) for kind in diagnoses]
    assert [len(cause.results) for cause in causes(results)] == [3] * 18


@pytest.mark.parametrize(
    ("count", "fault"),
    [
        (40, lambda op, n: failing(op, relative=max(n, 6) / 7)),
        (6, lambda op, n: failing(op, relative=0.01, scaled=n > 0)),
        (6, lambda op, n: failing(op, relative=n / 7, variant="strided:inputs")),
        (6, lambda op, n: replace(failing(op, relative=n / 7), dtype="bfloat16")),
        (9, lambda op, n: result(op, "fail", diagnosis="missing-gradient")),
        (2, lambda op, n: result(op, "fail", diagnosis="raised", error=f"no kernel for {n}x{n} in /tmp/{op}/a.py")),
    ],
)
def test_operators_that_fail_with_the_same_sign_are_one_cause(count, fault):
    elsewhere = failing("Other", target="torch/cpu/inductor")
    found = causes([*(fault(f"Op{n}", n) for n in range(count)), elsewhere])
    assert [len(cause.results) for cause in found] == [count, 1]


def test_one_wide_fault_does_not_swallow_unrelated_ones():
    wide = [failing(f"Op{n}", relative=0.01, scaled=True) for n in range(40)]
    errors = [result("Op0", "fail", size=text, diagnosis="raised", error=text) for text in ("no kernel", "no memory")]
    found = causes([*wide, *errors, failing("Sin"), failing("Cos", relative=3.0)])
    assert [len(cause.results) for cause in found] == [40, 1, 1, 1, 1]


def test_a_chain_goes_under_the_operator_at_fault():
    def chain(name, blamed, **fields):
        layers = [{"op": "Add", "error": 0.1}, {"op": blamed, "error": 9.0}]
        return replace(failing(name, evidence={"layers": layers}, **fields), ops=["Add", "Sigmoid", "Mul", "Tanh"])

    results = [failing("Sigmoid"), failing("Tanh"), chain("Gate", "Tanh"), chain("Swish", "Mul")]
    results.append(chain("Net", "Tanh", diagnosis="stale-weights"))
    found = {cause.subjects: cause.repeats for cause in causes(results)}
    assert found == {"Sigmoid": "Swish", "Tanh": "Gate", "Net": ""}


def test_a_failure_is_charged_to_the_target_that_it_blames():
    results = [failing("Sin"), failing("Sin", target="torch/cpu/inductor", blamed="torch/cpu/eager")]
    assert titles(*results) == ["wrong-value in Sin on torch/cpu/eager"]


@pytest.mark.parametrize(
    ("is_wrong", "words"),
    [
        (lambda each: {"strides", "dilations"} <= set(each.attrs), ", only with dilations and strides"),
        (lambda each: each.dtype == "bfloat16", ", only in bfloat16"),
        (lambda each: each.attrs["group"] == 2 and each.dtype == "float32", ", only in float32, with group=2"),
        (lambda each: True, ""),
    ],
)
def test_a_cause_says_what_its_failures_share(is_wrong, words):
    samples = [{}, {"pads": [1]}, {"pads": [2]}, {"strides": [2]}, {"dilations": [3]}]
    samples += [{"strides": [2], "dilations": [2]}, {"strides": [3], "dilations": [3]}]
    passes = [
        replace(result("Conv"), attrs=attrs | {"group": group}, dtype=dtype)
        for attrs in samples
        for group in (1, 2)
        for dtype in ("float32", "bfloat16")
    ]
    results = [replace(each, outcome="fail", diagnosis="scaled") if is_wrong(each) else each for each in passes]
    assert titles(*results) == [f"scaled in Conv on torch/cpu/eager{words}"]
