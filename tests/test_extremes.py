"""What is judged at NaN, infinities and the ends of a format, and what is left open."""

import numpy as np
import pytest
from planting import run_planted

from dlconform import fixtures
from dlconform._cases.derivation import cases_of
from dlconform._compare.comparison import judge
from dlconform._compare.extremes import oracle_for
from dlconform._compare.wording import sentence
from dlconform._model.call import Run
from dlconform._model.dtypes import is_float
from dlconform._oracle.evaluation import evaluate
from dlconform._oracle.registry import SUBJECTS

fixtures.load()


def compared(op, variant, kernel=lambda x, y: y):
    """`kernel` makes the output from the first input and the right output."""
    case = next(each for each in cases_of(SUBJECTS[op], 3) if (each.variant.name, each.dtype) == (variant, "float32"))
    concrete = case.concrete(0)
    with np.errstate(all="ignore"):
        outputs, gradients = (
            {name: np.float32(y) if is_float(y) else y for name, y in each.items()} for each in evaluate(concrete)
        )
        ((name, right),) = outputs.items()
        output = np.asarray(kernel(next(iter(concrete.call.inputs.values())), right), right.dtype)
    return judge(oracle_for(concrete), Run({name: output}, gradients))


@pytest.mark.parametrize(
    ("op", "variant", "kernel", "words"),
    [
        ("Relu", "nan", lambda x, y: np.where(x > 0, x, 0), "is 0, should be nan"),
        ("ReduceMax", "nan:x", lambda x, y: np.nanmax(x, axis=3), "should be nan"),
        ("Softmax", "-inf:x", lambda x, y: np.where(np.isinf(x), np.nan, y), "is nan, should be 0"),
        ("ReduceSum", "inf:x", lambda x, y: np.nan_to_num(y), "should be inf"),
        ("Neg", "signed-zeros", lambda x, y: 0 - x, "is 0, should be -0"),
        ("Sinh", "sweep", lambda x, y: np.where(np.abs(x) > 88.8, np.sign(x) * np.inf, y), "inf, should be"),
        ("Exp", "sweep", lambda x, y: np.where(x < -60, 0, y), "is 0, should be"),
        ("Expm1", "sweep", lambda x, y: np.exp(x) - 1, "should be"),
        ("Tanh", "sweep", lambda x, y: np.where((x > 4) & (x < 4.1), 1, y), "is 1, should be 0.999"),
        ("MatMul", "other-rows:nan", lambda x, y: y + 0 * y[0], "is nan"),
        ("MatMul", "other-rows:large", lambda x, y: y + 1e-7 * y[0], "should be"),
    ],
)
def test_what_has_one_right_answer_is_judged(op, variant, kernel, words):
    assert not compared(op, variant).mismatches
    (mismatch,) = compared(op, variant, kernel).mismatches
    assert words in sentence(mismatch)


@pytest.mark.parametrize(
    ("op", "variant", "kernel"),
    [
        ("Max", "signed-zeros", lambda x, y: y + 0.0),
        ("Log", "sweep", lambda x, y: np.where(np.abs(x) < 2.0**-126, -np.inf, y)),
        ("Sigmoid", "sweep", lambda x, y: (1 + np.tanh(x / 2)) / 2),
        ("ReduceSum", "inf:x", lambda x, y: np.where(np.isinf(y), np.nan, y)),
    ],
)
def test_what_no_standard_settles_passes(op, variant, kernel):
    assert not compared(op, variant, kernel).mismatches


def test_flushed_subnormals_are_a_note():
    comparison = compared("Sin", "sweep", lambda x, y: np.where(np.abs(x) < 2.0**-126, 0 * y, y))
    assert not comparison.mismatches and comparison.notes == {"subnormals": "flushed to zero"}
    assert not compared("Sin", "sweep").notes


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_an_index_among_other_rows_nans_is_never_judged_by_chance(op):
    assert not compared(op, "other-rows:nan", lambda x, y: np.where(np.isnan(x).any(axis=1), y + 1, y)).mismatches


def test_targets_must_agree_on_the_argmax_of_a_nan():
    first, skipping = compared("ArgMax", "nan:x"), compared("ArgMax", "nan:x", lambda x, y: np.nanargmax(x, axis=1))
    assert not (first.mismatches or skipping.mismatches or first.disagreement(first).mismatches)
    assert [cause.name for each in skipping.disagreement(first).mismatches for cause in each.causes][-1] == "disagrees"


@pytest.mark.parametrize(("dtype", "count"), [("float16", 2**16 - 2**11), ("bfloat16", 2**16 - 2**8)])
def test_a_half_type_is_swept_whole(dtype, count):
    (case,) = (each for each in cases_of(SUBJECTS["Tanh"], 3) if (each.variant.name, each.dtype) == ("sweep", dtype))
    x = case.concrete(0).call.inputs["x"]
    assert len(np.unique(np.float32(x).view(np.uint32))) == count


def test_a_failure_on_a_large_input_has_a_small_script_and_result(tmp_path):
    source = """
        import torch
        library = torch.library.Library("aten", "IMPL")

        def tanh(x):
            y = torch.from_numpy(np.tanh(x.detach().numpy()))
            y.view(-1)[65535:] = 0
            return torch.where((x > 4) & (x < 4.1), 1.0, y)

        library.impl("tanh", tanh, "CPU")
    """
    cases = [f"--case=gradients/Tanh(x={size})/float32*" for size in (16384, 65539)]
    outcome = run_planted(tmp_path, source, "--target=planted/cpu/eager", "--op=Tanh", "--no-retry", *cases)
    failures = outcome.where(outcome="fail")
    assert len(failures) == 2, outcome.output
    for failure in failures:
        assert len(str(failure)) < 8000
        assert len(failure["script"]) < 2500 and "torch.tanh" in failure["script"], failure["script"]
