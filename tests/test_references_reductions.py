"""Reductions, scans and determinants, at the points where the usual formulas for their derivatives fail."""

from dataclasses import replace

import autograd
import numpy as np
import pytest
import scipy.special

from dlconform._cases.derivation import cases_of
from dlconform._compare.comparison import judge
from dlconform._compare.oracle import OracleReference
from dlconform._model.call import Run
from dlconform._oracle.registry import SUBJECTS
from dlconform.fixtures.ops import cumulative, linalg, ordering, reductions


@pytest.mark.parametrize(
    ("function", "point", "slope"),
    [
        (lambda x: reductions.reduce_prod(x, keepdims=0), [3, 0, 5], [0, 15, 0]),
        (lambda x: reductions.reduce_prod(x, keepdims=0), [0, 0, 5], [0, 0, 0]),
        (lambda x: cumulative.cum_prod(x, axis=0).sum(), [3, 0, 5], [1, 18, 0]),
        (lambda x: cumulative.cum_prod(x, axis=0, exclusive=1, reverse=1).sum(), [3, 0, 5], [0, 5, 1]),
        (lambda x: reductions.reduce_log_sum_exp(x, keepdims=0), [1000, 1000], [0.5, 0.5]),
        (lambda w: reductions.reduce_log_sum_exp(np.zeros(2), w, keepdims=0), [0, 2], [0.5, 0.5]),
        (linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        (linalg.det, [[0]], [[1]]),
    ],
)
def test_derivative_at_an_awkward_point(function, point, slope):
    np.testing.assert_allclose(autograd.grad(function)(np.array(point, float)), slope, atol=1e-12)


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "midpoint", "nearest"])
@pytest.mark.parametrize("q", [0, 0.35, 0.5, 1])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_quantile_is_numpys(method, q, axis):
    x = np.random.default_rng(0).standard_normal((3, 6))
    expected = np.quantile(x, q, axis, method=method, keepdims=True)
    np.testing.assert_allclose(ordering.quantile(x, q=q, axis=axis, interpolation=method), expected, strict=True)


def test_weighted_log_sum_exp_is_scipys():
    x, weights = np.random.default_rng(0).random((2, 3, 4))
    expected = scipy.special.logsumexp(x, 0, weights[0], keepdims=True)
    np.testing.assert_allclose(reductions.reduce_log_sum_exp(x, weights[0], axes=(0,)), expected, strict=True)


@pytest.mark.parametrize(
    ("shares", "right"),
    [([1, 0, 0], True), ([0, 1, 0], True), ([0, 0, 1], True), ([1 / 3] * 3, True), ([1, 1, 0], False)],
)
def test_any_tied_element_may_take_a_medians_gradient(shares, right):
    concrete = next(case for case in cases_of(SUBJECTS["Median"]) if case.id == "Median(x=5,axis=0)/float32").concrete(
        0
    )
    (output,) = concrete.graph.outputs
    one = np.ones(1, np.float32)
    call = replace(concrete.call, inputs={"x": np.float32([1, 1, 1, 0, 2])}, cotangents={output: one})
    run = Run({output: one}, {"x": np.float32([*shares, 0, 0])}, {})
    assert (not judge(OracleReference(replace(concrete, call=call)), run).mismatches) == right


def test_tangents_of_a_symmetric_matrix_are_symmetric():
    case = next(case for case in cases_of(SUBJECTS["Cholesky"]) if case.variant.name == "forward-mode")
    tangent = case.concrete(0).call.tangents["a"]
    assert tangent.all()
    np.testing.assert_array_equal(tangent, tangent.swapaxes(-1, -2))


@pytest.mark.parametrize(("slope", "right"), [(1, True), (0, True), (-1, True), (2, False)])
def test_the_zeros_of_an_l1_norm_owe_no_total(slope, right):
    cases = cases_of(SUBJECTS["ReduceL1"])
    concrete = next(case for case in cases if case.id == "ReduceL1(x=2x3,keepdims=0)/float32/blank").concrete(0)
    ((output, cotangent),) = concrete.call.cotangents.items()
    run = Run({output: np.zeros((), np.float32)}, {"x": np.full((2, 3), slope * cotangent, np.float32)}, {})
    assert (not judge(OracleReference(concrete), run).mismatches) == right
