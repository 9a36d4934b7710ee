"""Indexing references at repeated indices and zero factors, and the budget of a saturated layer in a chain."""

from dataclasses import replace

import autograd
import numpy as np
import pytest

from dlconform._cases.derivation import cases_of
from dlconform._compare.comparison import judge
from dlconform._compare.oracle import OracleReference
from dlconform._model.call import Run
from dlconform._oracle.registry import SUBJECTS
from dlconform.fixtures import load
from dlconform.fixtures.ops import indexing

ROWS = np.array([0, 0, 2])
TABLE = np.array([[1.0], [2.0], [4.0]])


@pytest.mark.parametrize(
    ("reduction", "include_self", "expected"),
    [
        ("add", 1, [9, 2, 11]),
        ("add", 0, [8, 2, 7]),
        ("mul", 1, [15, 2, 28]),
        ("max", 1, [5, 2, 7]),
        ("min", 0, [3, 2, 7]),
        ("mean", 1, [3, 2, 5.5]),
        ("mean", 0, [4, 2, 7]),
    ],
)
def test_scatter_reduces_repeated_indices(reduction, include_self, expected):
    updates = np.array([3.0, 5.0, 7.0])
    result = indexing.scatter_elements(TABLE.ravel(), ROWS, updates, reduction=reduction, include_self=include_self)
    assert result.tolist() == expected


def test_a_zero_factor_of_a_segment_has_a_gradient():
    def total(x):
        return indexing.segment_reduce(x, ROWS, num_segments=3, reduction="mul").sum()

    assert total(np.array([0.0, 5.0, 7.0])) == 0 + 1 + 7
    assert autograd.grad(total)(np.array([0.0, 5.0, 7.0])).tolist() == [5, 0, 1]


@pytest.mark.parametrize(
    ("attrs", "slope"), [({}, [2, 0, 1]), ({"padding_idx": -1}, [2, 0, 0]), ({"scale_grad_by_freq": 1}, [1, 0, 1])]
)
def test_embedding_edits_only_the_gradient(attrs, slope):
    value, gradient = autograd.value_and_grad(lambda table: indexing.embedding(ROWS, table, **attrs).sum())(TABLE)
    assert (value, gradient.ravel().tolist()) == (6, slope)


@pytest.mark.parametrize(("mode", "expected"), [("sum", [0, -2, 0]), ("mean", [0, -1, 0]), ("max", [0, -1, 0])])
def test_a_bag_that_is_empty_or_all_padding_is_zero(mode, expected):
    result = indexing.embedding_bag(ROWS, -TABLE, offsets=(0, 0, 2), mode=mode, padding_idx=2)
    assert result.ravel().tolist() == expected


@pytest.mark.parametrize(("slope", "conforms"), [(0.0, True), (1e-4, False)])
def test_a_saturated_slope_may_round_before_large_inputs_scale_it(slope, conforms):
    load()
    (case,) = (each for each in cases_of(SUBJECTS["LinearActivation"]) if each.id.endswith("op=Tanh)/float32/large"))
    concrete = case.concrete(0)
    # tanh has a slope of 5e-7 here.
    x, w, b = np.full((3, 4), 120.0), np.full((5, 4), 0.0165), np.zeros(5)
    inputs = {"x": x.astype("f4"), "w": w.astype("f4"), "b": b.astype("f4")}
    concrete = replace(concrete, call=replace(concrete.call, inputs=inputs, wrt=("w",)))
    ((name, cotangent),) = concrete.call.cotangents.items()
    y = np.tanh(inputs["x"] @ inputs["w"].T)
    gradient = cotangent.T @ inputs["x"] * np.float32(slope)
    assert (not judge(OracleReference(concrete), Run({name: y}, {"w": gradient}, inputs)).mismatches) == conforms
