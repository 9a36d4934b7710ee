"""The references of operators on integers and Booleans, against ml_dtypes and Python's integers."""

import math
import operator

import ml_dtypes
import numpy as np
import pytest

from dlconform import fixtures
from dlconform._cases.derivation import cases_of
from dlconform._compare.oracle import OracleReference
from dlconform._model.dtypes import ALL_DTYPES, DTYPE_TABLE, FLOATS, INTEGERS, INTEGRAL
from dlconform._oracle.evaluation import forward
from dlconform._oracle.registry import SUBJECTS

fixtures.load()
WITH_INTEGERS = [name for name, each in SUBJECTS.items() if "float32" in each.dtypes and "int32" in each.dtypes]


def numpy_type(name):
    return getattr(ml_dtypes, name, name)


def plain(array):
    return array.astype(np.float64) if array.dtype.name in FLOATS else array


@pytest.mark.parametrize("name", [*FLOATS, *INTEGERS])
def test_the_table_agrees_with_ml_dtypes(name):
    kind, theirs = DTYPE_TABLE[name], (ml_dtypes.finfo if name in FLOATS else np.iinfo)(numpy_type(name))
    if name in INTEGERS:
        assert (kind.least, kind.largest, kind.digits) == (theirs.min, theirs.max, theirs.max.bit_length())
    else:
        assert (kind.least, kind.largest) == (float(theirs.min), float(theirs.max))
        assert (kind.digits, kind.smallest_normal) == (theirs.nmant + 1, float(theirs.smallest_normal))
        assert kind.has_infinity == np.isinf(np.float32(np.inf).astype(numpy_type(name)).astype(float))


def judged(case):
    """The inputs, the first output and the mask of its elements that are judged."""
    reference = OracleReference(case.concrete(0))
    tolerance = reference.narrowest(reference.keys("outputs")[0])
    return [*reference.call.inputs.values()], tolerance.value, ~np.broadcast_to(tolerance.free, tolerance.value.shape)


def test_every_cast_between_two_dtypes_is_a_case_and_agrees_with_ml_dtypes():
    cases = [case for case in cases_of(SUBJECTS["Cast"], 3) if case.sample.dtypes and not case.attrs["saturate"]]
    assert len({(case.dtype, case.attrs["to"]) for case in cases}) == len(ALL_DTYPES) * (len(ALL_DTYPES) - 1)
    for case in cases:
        (x,), ours, mask = judged(case)
        with np.errstate(all="ignore"):
            theirs = plain(x.astype(numpy_type(case.attrs["to"])))
        assert mask.any() and np.array_equal(ours[mask], theirs[mask], equal_nan=True), case.id


@pytest.mark.parametrize("name", ["int8", "uint16", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2fnuz"])
def test_a_small_dtype_is_cast_from_every_value(name):
    (case,) = (each for each in cases_of(SUBJECTS["Cast"], 1) if f"every-{name},to=float32" in each.id)
    size = np.dtype(numpy_type(name)).itemsize
    with np.errstate(invalid="ignore"):
        every = np.arange(256**size).astype(f"u{size}").view(numpy_type(name)).astype(np.float64)
    np.testing.assert_array_equal(np.unique(case.concrete(0).call.inputs["x"]), np.unique(every))


def truncated(a, b):
    return abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


IN_PYTHON = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Abs": abs,
    "Neg": operator.neg,
    "FloorDivide": operator.floordiv,
    "TruncateDivide": truncated,
    "Gcd": math.gcd,
    "Less": operator.lt,
}


@pytest.mark.parametrize("op", [*IN_PYTHON, "MatMul"])
def test_exactly_the_results_that_fit_are_judged_and_they_are_pythons(op):
    for case in (each for each in cases_of(SUBJECTS[op], 3) if each.dtype in INTEGERS):
        inputs, ours, mask = judged(case)
        function = np.matmul if op == "MatMul" else np.frompyfunc(IN_PYTHON[op], len(inputs), 1)
        exact = np.asarray(function(*(x.astype(object) for x in inputs)), object)
        assert (ours[mask].astype(object) == exact[mask]).all(), case.id
        assert np.array_equal(mask, DTYPE_TABLE[case.dtype].holds(exact)), case.id


@pytest.mark.parametrize("op", WITH_INTEGERS)
def test_a_reference_computes_in_integers_what_it_does_in_floats(op):
    """In int16 and uint8, whose sums and products float64 holds."""
    cases = [case for case in cases_of(SUBJECTS[op]) if case.dtype in ("int16", "uint8", "bool")]
    for case in (each for each in cases if not each.variant.name):
        concrete = case.concrete(0)
        leaves = {
            name: x * 1.0 if case.blueprint.leaves[name].differentiable else x for name, x in concrete.leaves.items()
        }
        _, ours, mask = judged(case)
        assert ours.dtype.name in INTEGRAL and mask.any() == bool(mask.size), case.id
        small = mask & (np.abs(ours * 1.0) < 2**53)
        assert np.array_equal(ours[small], forward(concrete.graph, leaves)[concrete.graph.outputs[0]][small]), case.id


@pytest.mark.parametrize("op", ["Add", "Mul", "ReduceSum", "ReduceProd", "CumSum", "MatMul", "Sort", "Concat"])
@pytest.mark.parametrize(("dtype", "coarser"), [("int64", np.float64), ("int32", np.float32)])
def test_judged_results_are_integers_that_floats_cannot_hold(op, dtype, coarser):
    found = (judged(case) for case in cases_of(SUBJECTS[op], 4 if op == "ReduceProd" else 3) if case.dtype == dtype)
    assert any(int(coarser(x)) != x for _, ours, mask in found for x in ours[mask].tolist())
