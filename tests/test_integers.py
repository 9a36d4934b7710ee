"""Integers, Booleans and casts on their way from a case to a verdict, a script and a report."""

import io
from dataclasses import replace

import numpy as np
import pytest

from dlconform import fixtures
from dlconform._backends import wire
from dlconform._backends.batching import batches, programs_of
from dlconform._backends.discovery import Discovery
from dlconform._backends.target import BackendTarget
from dlconform._cases.builder import Builder
from dlconform._cases.cases import Case
from dlconform._cases.derivation import cases_of
from dlconform._compare.comparison import judge
from dlconform._compare.oracle import OracleReference
from dlconform._compare.shrinking import shrink
from dlconform._compare.wording import sentence
from dlconform._model.call import Call, Run
from dlconform._model.concrete import ConcreteCase
from dlconform._model.dtypes import DTYPES, EMULATED, dtype_of, marked
from dlconform._model.inputs import real
from dlconform._model.target import Target
from dlconform._oracle.registry import SUBJECTS
from dlconform._repro.script import assertion

fixtures.load()
BIG = 2**53 + 1


def judged(build, inputs, output):
    """`build(net, *names)` gives the graph's one output, and `output` is what a framework answered."""
    net = Builder()
    arrays = {net.input(f"x{at}", real()): np.asarray(x) for at, x in enumerate(inputs)}
    graph = net.finish(build(net, *arrays)).graph
    return judge(OracleReference(ConcreteCase(graph, {}, Call(arrays))), Run({graph.outputs[0]: np.asanyarray(output)}))


def add(net, a, b):
    return net.Add(a, b)


def cast(to):
    return lambda net, x: net.Cast(x, to=to)


def test_an_integer_that_float64_would_round_is_told_apart_in_words_evidence_and_script():
    assert not judged(add, [[BIG, 5], [0, 1]], [BIG, 6]).mismatches
    (mismatch,) = judged(add, [[BIG, 5], [0, 1]], [BIG - 1, 6]).mismatches
    assert sentence(mismatch) == (
        f"output[0] is {BIG - 1}, should be {BIG} (1 of 2 elements); it is only as accurate as float64"
    )
    assert mismatch.evidence["expected"] == [[str(BIG), 6]]
    script = "\n".join(assertion(mismatch, "", (2,)))
    exec(script, {"actual": np.array([BIG, 6])})
    with pytest.raises(AssertionError, match=f"should be {BIG}"):
        exec(script, {"actual": np.array([BIG - 1, 6])})


def test_the_largest_unsigned_integers_are_told_apart():
    top = np.array([2**64 - 1], np.uint64)
    (mismatch,) = judged(lambda net, a, b: net.Max(a, b), [top, top - 1], top - 1).mismatches
    assert (mismatch.deviation.actual, mismatch.deviation.expected) == (2**64 - 2, 2**64 - 1)


@pytest.mark.parametrize(
    ("build", "inputs", "output", "right"),
    [
        (add, np.int8([[1], [2]]), np.int32([3]), "int8"),
        (lambda net, a, b: net.Less(a, b), np.float32([[1], [2]]), np.uint8([1]), "bool"),
        (lambda net, x: net.ArgMax(x), np.float32([[1, 2]]), np.float32([1]), "int64"),
        (cast("float8_e5m2"), np.float32([[1]]), np.float32([1]), "float8_e5m2"),
    ],
)
def test_a_result_of_another_type_fails(build, inputs, output, right):
    (mismatch,) = judged(build, inputs, output).mismatches
    assert (mismatch.diagnosis, mismatch.dtype) == ("wrong-dtype", right)


def test_overflow_is_a_note_and_its_neighbours_are_judged():
    inputs = np.int8([[100, 1], [100, 2]])
    wrapped, saturated, wrong = (judged(add, inputs, np.int8(each)) for each in ([-56, 3], [127, 3], [-56, 4]))
    assert not (wrapped.mismatches or wrapped.notes or saturated.mismatches)
    assert saturated.notes["undefined"].startswith("output[0] is 127")
    assert wrong.mismatches[0].deviation.index == (1,)
    assert judged(add, inputs[:, :1], np.int8([0])).void == ["output"]


def test_a_sum_is_judged_in_the_width_that_the_framework_returns():
    def fails(output):
        return judged(lambda net, x: net.ReduceSum(x, axes=[1], keepdims=0), [np.int8([[100, 100], [1, 2]])], output)

    assert not fails(np.int8([-56, 3])).mismatches and not fails(np.int64([200, 3])).mismatches
    assert fails(np.int64([-56, 3])).mismatches and fails(np.int8([-56, 4])).mismatches


def test_a_cast_is_free_only_where_frameworks_leave_it_open():
    x = [np.float32([np.nan, 300, -1.9, 1e6])]
    assert not judged(cast("int8"), x, np.int8([-128, 44, -1, 127])).mismatches
    assert judged(cast("int8"), x, np.int8([0, 0, -2, 0])).mismatches
    assert not judged(cast("float16"), x, np.float16([np.nan, 300, -1.9, np.inf])).mismatches
    for wrong in ([np.inf, 300, -1.9, np.inf], [1, 300, -1.9, np.inf], [np.nan, 300, -1.9, 65504]):
        assert judged(cast("float16"), x, np.float16(wrong)).mismatches[0].deviation.wrong == 1
    for overflow in (np.nan, 448):
        output = marked(np.float32([np.nan, 288, -1.875, overflow]), "float8_e4m3fn")
        assert not judged(cast("float8_e4m3fn"), x, output).mismatches


def test_what_follows_from_an_undefined_value_is_void():
    def build(net, x):
        return net.Cast(net.Cast(x, to="uint8"), to="float32")

    assert judged(build, [np.float32([-5, 1])], np.float32([251, 1])).void == ["output"]
    assert judged(build, [np.float32([5, 1])], np.float32([251, 1])).mismatches


@pytest.mark.parametrize("dtype", [*EMULATED, "uint64", "bool"])
def test_an_array_keeps_its_dtype_on_the_wire(dtype):
    array = marked(np.ones(2, np.float32 if dtype in EMULATED else dtype), dtype)
    assert dtype_of(wire.decode(io.BytesIO(wire.encode(array)).read)) == dtype


def test_cases_in_different_integer_types_share_a_batch_but_no_program():
    cases = [case for case in cases_of(SUBJECTS["Max"], 1) if case.dtype in ("float32", "int64", "uint8")]
    integers = [case for case in cases if case.dtype != "float32"]
    assert batches(cases)[integers[0]] == integers
    assert programs_of({case: case.concrete(0) for case in integers}) == [[case] for case in integers]


def test_a_target_gets_only_the_types_that_it_declares():
    floats = BackendTarget(Discovery("toy"), Target("cpu", "eager", DTYPES))
    more = replace(floats, spec=replace(floats.spec, dtypes=(*DTYPES, "int8")))
    cases = [*cases_of(SUBJECTS["Cast"], 1), *cases_of(SUBJECTS["Add"], 3)]
    for target in (floats, more):
        assert {dtype for case in filter(target.applies, cases) for dtype in case.dtypes} == set(target.spec.dtypes)


def test_shrinking_keeps_the_integers_and_their_type():
    case = Case(SUBJECTS["Mul"], SUBJECTS["Mul"].samples[0], "int64")

    def fails(concrete):
        a, b = concrete.call.inputs.values()
        run = Run({concrete.graph.outputs[0]: (a * 1.0 * b).astype(np.int64)})
        return bool(judge(OracleReference(concrete), run).mismatches)

    small = shrink(case.concrete(0), fails, {}, 80)
    assert fails(small) and all(x.dtype == np.int64 and x.size <= 2 for x in small.call.inputs.values())
