"""A table's further spellings of an operator, and the arguments that it leaves to their defaults."""

import pytest
from planting import run_planted

from dlconform import fixtures
from dlconform._backends.table import signature_of
from dlconform._cases.cases import Case
from dlconform._cases.spellings import spelled_cases
from dlconform._model.errors import UsageError
from dlconform._oracle.registry import SUBJECTS
from dlconform.adapter import Unsupported, bind, implying

fixtures.load()


def cases(op, entry, top_tier=3):
    return spelled_cases(SUBJECTS[op], "other", signature_of(entry), top_tier)


def test_a_spelling_gets_only_the_samples_that_it_takes():
    assert {case.attrs["descending"] for case in cases("Sort", lambda x, *, axis: x)} == {0}
    assert {case.attrs["descending"] for case in cases("Sort", lambda x, *, axis, descending: x)} == {0, 1}


def test_its_first_sample_meets_equal_operands_at_the_lowest_tier():
    ids = [case.id for case in cases("LogAddExp", lambda a, b: a, top_tier=0)]
    assert "LogAddExp(a=2x3x2x2,b=2x3x2x2)/as:other/float32/equal" in ids
    assert len(set(ids)) == len(ids)


def test_implied_attributes_are_given_to_the_samples_and_not_to_the_entry():
    entry = implying(lambda x, **attrs: attrs, alpha=0.25)
    found = cases("LeakyRelu", entry)
    assert {case.attrs["alpha"] for case in found} == {0.25}
    graph = found[0].blueprint.graph
    assert bind(graph, {"LeakyRelu": None, "LeakyRelu:other": entry})({"x": 1}) == {graph.outputs[0]: {}}
    with pytest.raises(Unsupported, match=r"only alpha=0\.25"):
        bind(Case(found[0].subject, found[0].subject.samples[0]).blueprint.graph, {"LeakyRelu": entry})


def test_a_sample_that_the_implied_attributes_make_illegal_is_left_out():
    found = cases("Concat", implying(lambda *parts: parts, axis=0))
    assert all(len({spec.shape[1:] for spec in case.sample.inputs}) == 1 for case in found)


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [(implying(lambda x: x, axes=0), "implies axes, which is no attribute"), (lambda: 0, "takes none of the samples")],
)
def test_a_spelling_that_could_not_be_checked_is_an_error(entry, complaint):
    with pytest.raises(UsageError, match=complaint):
        cases("Sort", entry)


def test_a_failure_is_charged_to_its_spelling_and_its_script_makes_that_call(tmp_path):
    source = """
        import torch

        def short_step(params, *args, real=torch._foreach_add_, **options):
            real(params, *args, **{name: value / 2 for name, value in options.items()})

        torch._foreach_add_ = short_step
        Planted.operators = {**Real.operators, "Cos:wrong": torch.sin}
    """
    options = "--target=planted/cpu/eager", "--op=Cos,SGD", "--case=*=2x3x2x2*/float32@*", "--no-retry"
    outcome = run_planted(tmp_path, source, *options)
    failed = [each for each in outcome.where(outcome="fail") if each["subject"] in ("Cos", "SGD")]
    assert {(each["subject"], each["spelling"]) for each in failed} == {("Cos", "wrong"), ("SGD", "foreach")}
    scripts = {each["subject"]: each["script"] for each in reversed(failed) if each["standalone"]}
    assert "torch.sin(x)" in scripts["Cos"]
    assert "foreach=True" in scripts["SGD"] and scripts["SGD"].count("param.clone()") == 1
