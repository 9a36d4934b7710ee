"""The sizes that are derived from a sample, and the tolerances of long axes."""

import autograd.numpy as anp
import numpy as np
import pytest

from dlconform import fixtures
from dlconform._cases.cases import Case
from dlconform._cases.derivation import cases_of
from dlconform._cases.dimensions import dimensions_of, is_elementwise
from dlconform._cases.sizes import LONG, LONGER, sized_samples
from dlconform._compare.comparison import judge
from dlconform._compare.extremes import oracle_for
from dlconform._model.call import Run
from dlconform._oracle.evaluation import evaluate
from dlconform._oracle.registry import SUBJECTS
from dlconform.catalog import fixed_size, operator, sample

fixtures.load()


@pytest.fixture
def own():
    def define(function, base):
        operator("Own", samples=[base])(function)
        return SUBJECTS["Own"]

    yield define
    SUBJECTS.pop("Own", None)


def shapes(subject, trait):
    found = (each.sample for each in sized_samples(subject, subject.samples[0]))
    return [tuple(spec.shape for spec in base.inputs if spec) for base in found if trait in base.traits]


def test_a_products_axes_are_tied_and_its_rows_are_a_batch():
    subject = SUBJECTS["MatMul"]
    found = {each.axes: each.is_batch for each in dimensions_of(subject, subject.samples[0])}
    rows, inner, columns = ((3, 4), 0), [((3, 4), 1), ((4, 5), 0)], ((4, 5), 1)
    assert found == {frozenset([rows]): True, frozenset(inner): False, frozenset([columns]): True}
    assert ((1, LONGER), (LONGER, 1)) in shapes(subject, "long-axis")


def test_each_axis_is_long_in_turn():
    longest = {np.argmax(x) for (x,) in shapes(SUBJECTS["MaxPool"], "long-axis") if max(x) == LONG}
    assert longest == {0, 1, 2, 3}


def test_indices_reach_the_end_of_a_long_table():
    cases = cases_of(SUBJECTS["Embedding"], 3)
    (case,) = (each for each in cases if each.sample.inputs[1].shape[0] == LONG)
    assert case.sample.inputs[0].domain.span == range(LONG)


@pytest.mark.parametrize(("name", "expected"), [("Tanh", True), ("Where", True), ("Trilu", False), ("Flip", False)])
def test_elementwise_operators_are_told_from_those_that_only_keep_the_shape(name, expected):
    assert is_elementwise(SUBJECTS[name]) == expected


def looping(x):
    total = 0.0
    for column in x.T:
        total = 0.5 * total + column
    return total


def squaring(x):
    return anp.sum(x[:, np.argmax(np.tri(x.shape[1]), axis=0)] * anp.cumsum(x, axis=1), axis=1)


@pytest.mark.parametrize("reference", [looping, squaring])
def test_an_axis_along_which_the_reference_cannot_keep_up_stays_short(own, reference):
    found = shapes(own(reference, sample((2, 5))), "long-axis")
    assert found and all(x[1] <= 5 for (x,) in found)


def test_an_axis_that_the_reference_takes_only_up_to_some_length_is_not_widened(own):
    assert all(x[1] <= 5 for (x,) in shapes(own(lambda x: x * np.arange(20)[: x.shape[1]], sample((2, 5))), "aligned"))


def test_steps_in_time_have_one_routine_width(own):
    subject = own(looping, sample((2, 5)))
    lengths = {each.sample.inputs[0].shape[1]: each.is_routine for each in sized_samples(subject, subject.samples[0])}
    assert [length for length, is_routine in lengths.items() if is_routine and length > 5] == [64]


def test_a_sample_of_fixed_size_has_no_others(own):
    assert not shapes(own(looping, fixed_size(sample((2, 5)))), "aligned")


def wrong_tensors(name, base, change):
    concrete = Case(SUBJECTS[name], base).concrete(0)
    run = Run(*({key: np.float32(x) for key, x in each.items()} for each in evaluate(concrete)))
    change(run, concrete.call.inputs["x"])
    return [each.tensor for each in judge(oracle_for(concrete), run).mismatches]


@pytest.mark.parametrize(("lost", "wrong"), [(0, []), (1024, ["output"])])
def test_a_long_sum_may_be_sequential_but_not_short_of_a_block(lost, wrong):
    def sequential(run, x):
        run.outputs["reducel1_out"] = np.cumsum(np.abs(x[lost:]), dtype=np.float32)[-1:]

    assert wrong_tensors("ReduceL1", sample((LONGER,)), sequential) == wrong


def test_the_small_gradient_of_a_long_mean_is_still_judged():
    def scaled(run, x):
        run.gradients["x"] *= np.float32(1.001)

    assert wrong_tensors("ReduceMean", sample((LONG,)), scaled) == ["d/dx"]


@pytest.mark.parametrize(("roundings", "is_wrong"), [(3, False), (100, True)])
def test_a_long_triplet_loss_is_as_accurate_as_its_distances(roundings, is_wrong):
    concrete = Case(SUBJECTS["TripletMarginLoss"], sample(*[(3, LONG)] * 3)).concrete(1)
    distance = np.float32(np.sqrt(2 * LONG))
    outputs, gradients = evaluate(concrete)
    outputs = {name: np.float32(y + roundings * np.spacing(distance)) for name, y in outputs.items()}
    gradients = {name: np.float32(gradient) for name, gradient in gradients.items()}
    assert bool(judge(oracle_for(concrete), Run(outputs, gradients)).mismatches) == is_wrong
