"""Seeded properties of the comparison and the diagnosis."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dlconform import fixtures
from dlconform._cases.cases import Case
from dlconform._cases.derivation import cases_of
from dlconform._compare.comparison import judge
from dlconform._compare.diagnosis import diagnose
from dlconform._compare.extremes import oracle_for
from dlconform._compare.oracle import OracleReference
from dlconform._compare.tolerance import Tolerance
from dlconform._model.call import Run
from dlconform._model.concrete import Extreme
from dlconform._model.dtypes import LARGEST, SMALLEST_NORMAL, Bfloat16, round_to
from dlconform._model.samples import sample
from dlconform._oracle.evaluation import evaluate
from dlconform._oracle.registry import SUBJECTS

fixtures.load()
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@st.composite
def concretes(draw, dtypes=("float32", "float64")):
    shape = tuple(draw(st.lists(st.integers(3, 6), min_size=2, max_size=3)))
    subject = SUBJECTS[draw(st.sampled_from(["Sin", "Exp", "Tanh", "Softmax", "Square", "Softplus"]))]
    return Case(subject, sample(shape), draw(st.sampled_from(dtypes))).concrete(draw(st.integers(0, 2**20)))


def verdict_on(concrete, change=lambda gradient: gradient):
    """Of the oracle's own answer, changed and then rounded to the concrete's dtype."""
    outputs, gradients = evaluate(concrete)
    stored = [{name: round_to(x, concrete.graph.dtype) for name, x in each.items()} for each in (outputs, gradients)]
    changed = change(gradients["x"])
    stored[1]["x"] = changed if changed is None else round_to(changed, concrete.graph.dtype)
    return judge(OracleReference(concrete), Run(*stored))


def diagnoses(concrete, change):
    return [mismatch.diagnosis for mismatch in verdict_on(concrete, change).mismatches]


@seeded
@given(concretes(("float32", "float64", "float16")), st.integers(0, 100))
def test_a_few_roundings_pass_and_are_not_void(concrete, seed):
    noise = np.random.default_rng(seed).uniform(-2, 2, concrete.graph.shapes["x"]) * np.finfo(concrete.graph.dtype).eps
    verdict = verdict_on(concrete, lambda gradient: gradient * (1 + noise))
    assert (verdict.mismatches, verdict.void) == ([], [])


@seeded
@given(concretes(), st.floats(-100, 100))
def test_any_factor_is_scaled(concrete, factor):
    assume(abs(factor - 1) >= 1e-3 and abs(factor) >= 1e-2)
    assert diagnoses(concrete, lambda gradient: gradient * factor) == ["scaled"]


@seeded
@given(concretes(), st.integers(1, 2))
def test_any_rotation_is_permuted(concrete, shift):
    assert diagnoses(concrete, lambda gradient: np.roll(gradient, shift)) == ["permuted"]


@seeded
@given(concretes(), st.data(), st.sampled_from([(0.05, "wrong-value"), (np.nan, "non-finite"), (np.inf, "non-finite")]))
def test_one_wrong_element_is_found_and_located(concrete, data, fault):
    index = [data.draw(st.integers(0, size - 1)) for size in concrete.graph.shapes["x"]]

    def change(gradient):
        gradient = gradient.copy()
        gradient[tuple(index)] += fault[0] * np.abs(gradient).max()
        return gradient

    (mismatch,) = verdict_on(concrete, change).mismatches
    assert (mismatch.diagnosis, mismatch.evidence["worst"]) == (fault[1], index)


@seeded
@given(concretes())
def test_zero_missing_and_coarse_gradients(concrete):
    assert diagnoses(concrete, np.zeros_like) == ["zero-gradient"]
    assert diagnoses(concrete, lambda gradient: None) == ["missing-gradient"]
    assert diagnoses(concrete, lambda gradient: round_to(gradient, "bfloat16").astype(float)) == ["precision"]


def variant(op, name):
    return next(case for case in cases_of(SUBJECTS[op]) if case.variant.name == name).concrete(0)


@pytest.mark.parametrize(("slope", "valid"), [(0, True), (0.5, True), (1, True), (1.01, False), (-0.01, False)])
def test_at_a_kink_exactly_the_subgradients_pass(slope, valid):
    concrete = variant("Relu", "zeros")
    (cotangent,), at_kink = concrete.call.cotangents.values(), concrete.call.inputs["x"] == 0
    verdict = verdict_on(concrete, lambda gradient: np.where(at_kink, slope * cotangent, gradient))
    assert (not verdict.mismatches) == valid
    assert verdict.notes == ({"kink": f"{slope:g} at 0"} if valid else {})


def test_where_the_function_is_smooth_zero_is_no_excuse():
    concrete = variant("Sin", "zeros")
    assert diagnoses(concrete, lambda gradient: np.where(concrete.call.inputs["x"] == 0, 0, gradient)) == [
        "zero-gradient"
    ]


@pytest.mark.parametrize(("shares", "valid"), [([1, 0, 0], True), ([0.2, 0.3, 0.5], True), ([1, 1, 1], False)])
def test_tied_maxima_must_share_one_gradient(shares, valid):
    concrete = Case(SUBJECTS["GlobalMaxPool"], sample((1, 1, 3))).concrete(0)
    concrete = replace(concrete, call=replace(concrete.call, inputs={"x": np.full((1, 1, 3), 0.5, np.float32)}))
    (cotangent,) = concrete.call.cotangents.values()
    assert (not diagnoses(concrete, lambda gradient: cotangent * np.array(shares))) == valid


def test_a_budget_that_zeros_would_pass_is_void():
    concrete = Case(SUBJECTS["Sin"], sample((4,)), "float16").concrete(0)
    far = replace(concrete, call=replace(concrete.call, inputs={"x": np.float16([1000, 1100, 1200, 1300])}))
    verdict = verdict_on(far, np.zeros_like)
    assert (verdict.mismatches, verdict.void) == ([], ["d/dx"])


_ODD = st.lists(st.sampled_from([0.0, 1.0, 1.25, -3.0, np.inf, -np.inf, np.nan]), min_size=3, max_size=3).map(np.array)
_FLAGS = st.lists(st.booleans(), min_size=3, max_size=3).map(np.array) | st.just(False)


@settings(seeded, max_examples=400)
@given(_ODD, _ODD, st.sampled_from([0.0, 0.5, 8.0]), _FLAGS, _FLAGS)
def test_the_short_way_to_the_worst_error_agrees_with_the_long(value, actual, budget, free, may_overflow):
    bounds = Tolerance(value, np.full(3, budget), free | ~np.isfinite(value), may_overflow)
    assert bounds.worst(actual) == bounds.excess(actual).max()


def test_the_range_of_bfloat16():
    limits = ml_dtypes.finfo(ml_dtypes.bfloat16)
    assert (LARGEST["bfloat16"], SMALLEST_NORMAL["bfloat16"]) == (float(limits.max), float(limits.tiny))


def test_half_of_an_element_is_no_loss_of_precision_even_in_bfloat16():
    right = np.array([1.2, -1.7, 1.9, 0.0, 0.3])
    bounds = Tolerance(right, np.full(5, 0.085))
    kinds = [diagnose("d/dx", np.array([first, *right[1:]]), bounds).diagnosis for first in (0.6, 1.0)]
    assert kinds == ["wrong-value", "precision"]


def test_two_wrong_elements_within_wide_budgets_are_no_permutation():
    right = np.linspace(-1, 1, 24)
    shifted = right + np.eye(24)[10] * 0.4 - np.eye(24)[14] * 0.3
    kinds = [
        diagnose("d/dx", each, Tolerance(right, np.full(24, 0.1))).diagnosis for each in (shifted, np.roll(right, 12))
    ]
    assert kinds == ["wrong-value", "permuted"]


@pytest.mark.parametrize(
    ("size", "factor", "kinds"), [(67, 1.00005, []), (67, 1.001, ["scaled"]), (3, 1.0002, ["scaled"])]
)
def test_a_determinants_budget_grows_with_its_size(size, factor, kinds):
    base = next(each for each in SUBJECTS["Det"].samples if each.inputs[0].shape[-2:] == (size, size))
    concrete = Case(SUBJECTS["Det"], base).concrete(5)
    outputs, gradients = evaluate(concrete)
    run = Run({name: np.float32(value) for name, value in outputs.items()}, {"a": np.float32(gradients["a"] * factor)})
    assert [mismatch.diagnosis for mismatch in judge(OracleReference(concrete), run).mismatches] == kinds


@seeded
@given(st.integers(0, 2**20), st.sampled_from([("bfloat16", 0.02), ("float16", 0.003)]), st.sampled_from([1, -1]))
def test_a_half_precision_product_may_not_be_biased(seed, fault, sign):
    dtype, bias = fault
    concrete = Case(SUBJECTS["MatMul"], SUBJECTS["MatMul"].samples[0], dtype).concrete(seed)
    outputs, gradients = evaluate(concrete)

    def found(factor):
        stored = ({name: stored_as(x, dtype) for name, x in outputs.items()},)
        stored += ({name: stored_as(factor * x, dtype) for name, x in gradients.items()},)
        return [(each.tensor, each.diagnosis) for each in judge(OracleReference(concrete), Run(*stored)).mismatches]

    assert found(1) == []
    assert {diagnosis for _, diagnosis in found(1 + sign * bias)} == {"scaled"}


def stored_as(values, dtype):
    rounded = round_to(values, dtype)
    return rounded.view(Bfloat16) if dtype == "bfloat16" else rounded


@pytest.mark.parametrize(
    ("x", "given", "valid"),
    [
        (10.5, 36315.5, True),
        *((10.5, wrong, False) for wrong in (0, -1, np.nan, np.inf)),
        (11.09, np.inf, True),  # within a budget of 65504
        (12, np.inf, True),
        *((12, wrong, False) for wrong in (0, -1, np.nan, -np.inf, 65504)),
    ],
)
def test_infinity_passes_only_where_rounding_can_reach_it(x, given, valid):
    concrete = Case(SUBJECTS["Exp"], sample((3,)), "float16").concrete(0)
    call = replace(concrete.call, inputs={"x": np.float16([0, 1, x])}, wrt=(), cotangents={})
    run = Run({concrete.graph.outputs[0]: np.float16([1, np.e, given])}, {})
    assert (not judge(OracleReference(replace(concrete, call=call)), run).mismatches) == valid


def test_errors_within_each_budget_may_still_be_too_many():
    concrete = Case(SUBJECTS["Neg"], sample((64,)), "float16").concrete(0)
    signs = np.resize([1, -1], 64)
    (mismatch,) = verdict_on(concrete, lambda gradient: gradient * (1 + 0.012 * signs)).mismatches
    assert (mismatch.diagnosis, [cause.name for cause in mismatch.causes]) == ("precision", ["noisy"])


def test_a_second_derivative_in_mixed_precision_still_shows_a_wrong_element():
    case = next(each for each in cases_of(SUBJECTS["Softmax"]) if each.variant.name == "second-order")
    concrete = case.concrete(0, "bfloat16")
    outputs, gradients = ({name: x.astype(np.float32) for name, x in each.items()} for each in evaluate(concrete))
    reference = OracleReference(concrete, "bfloat16")
    assert not judge(reference, Run(outputs, gradients)).mismatches
    gradients["x"].flat[np.abs(gradients["x"]).argmax()] *= -1
    assert [each.tensor for each in judge(reference, Run(outputs, gradients)).mismatches] == ["d2/dx"]


@pytest.mark.parametrize(("x", "valid"), [(-9.25, True), (-9.0, False)])
def test_in_a_sweep_a_gradient_may_be_infinite_only_where_the_slope_overflows(x, valid):
    concrete = replace(Case(SUBJECTS["Erfcx"], sample((1,))).concrete(0), extreme=Extreme.VALUES)
    cotangents = {name: np.float32([0.01]) for name in concrete.call.cotangents}
    concrete = replace(concrete, call=replace(concrete.call, inputs={"x": np.float32([x])}, cotangents=cotangents))
    outputs = {name: np.float32(y) for name, y in evaluate(concrete)[0].items()}
    assert max(outputs.values()) < LARGEST["float32"] / 8
    found = judge(oracle_for(concrete), Run(outputs, {"x": np.float32([-np.inf])})).mismatches
    assert (not found) == valid
