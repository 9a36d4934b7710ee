"""`dlconform diff`."""

from dataclasses import replace

import pytest
from report_samples import command, report, result

from dlconform.reports import write

STATES = {
    "absent": [],
    "known": [result(outcome="fail", known="relu")],
    "known otherwise": [result(outcome="fail", known="other", diagnosis="scaled")],
    "fail otherwise": [result(outcome="fail", diagnosis="scaled")],
    **{outcome: [result(outcome=outcome)] for outcome in ("pass", "fail", "crash", "timeout", "unsupported", "void")},
}
HEADINGS = ("Regressions", "Fixes", "Lost coverage", "Changed known defects", "New coverage")


@pytest.fixture
def diff(tmp_path, capsys):
    def run(old, new, *options):
        status = command("diff", write(old, tmp_path / "old").parent, write(new, tmp_path / "new").parent, *options)
        return status, capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("before", "after", "heading"),
    [
        *(("pass", after, "Regressions") for after in ("fail", "crash", "timeout", "known")),
        *((before, "fail", "Regressions") for before in ("absent", "unsupported", "fail otherwise", "known otherwise")),
        *((before, "pass", "Fixes") for before in ("fail", "known", "crash")),
        *(("pass", after, "Lost coverage") for after in ("absent", "unsupported", "void")),
        ("fail", "unsupported", "Lost coverage"),
        ("known", "known otherwise", "Changed known defects"),
        ("void", "pass", "New coverage"),
        ("absent", "known", "New coverage"),
        *((state, state, None) for state in ("pass", "fail", "unsupported")),
        ("known", "fail", None),
        ("unsupported", "absent", None),
    ],
)
def test_each_change_has_its_heading_and_only_a_regression_or_a_loss_fails(diff, before, after, heading):
    status, text = diff(report(result("Abs"), *STATES[before]), report(result("Abs"), *STATES[after]))
    assert [each for each in HEADINGS if f"\n{each}: 1\n" in text] == ([heading] if heading else [])
    assert status == (heading in ("Regressions", "Lost coverage"))


@pytest.mark.parametrize("topic", ["resembles", "beside"])
def test_a_failure_that_outgrew_its_entry_is_a_regression(diff, topic):
    (after,) = STATES["fail"]
    status, text = diff(report(*STATES["known"]), report(replace(after, notes={topic: "an-entry"})))
    assert (status, "Regressions: 1" in text) == (1, True)


def test_losing_every_check_fails_and_the_pages_say_so(diff, tmp_path):
    status, text = diff(report(result()), report(), "--report-dir", tmp_path / "new")
    assert (status, "FAILED: 0 regressions, 0 fixed, 1 check lost" in text, "--narrower" in text) == (1, True, True)
    for page in ("diff.md", "diff.html"):
        assert "Coverage lost" in (tmp_path / "new" / page).read_text()
        assert "No regression" not in (tmp_path / "new" / page).read_text()


@pytest.mark.parametrize(
    ("new", "status"),
    [
        (report(result("Abs")), 0),
        (report(result("Abs", "fail")), 1),
        (report(result("Abs"), result("Relu", "unsupported")), 1),
        (report(result("Abs"), partial="killed"), 1),
        (report(result("Abs"), errors=["--backend caffe: caffe is unavailable"]), 1),
        (report(result("Tan")), 1),
        (report(), 1),
    ],
)
def test_a_narrower_run_is_excused_only_what_it_did_not_select(diff, new, status):
    assert diff(report(result("Abs"), result("Relu")), new, "--narrower")[0] == status


def test_two_reports_without_a_check_do_not_pass(diff):
    assert diff(report(), report())[0] == 1


def on_gpu(model, outcome="pass"):
    return result("Relu", outcome, "torch/cuda:0/eager", hardware=model)


def test_models_of_gpu_are_compared_each_with_itself(diff):
    status, text = diff(report(on_gpu("A"), on_gpu("B", "fail")), report(on_gpu("A", "fail"), on_gpu("B")))
    assert status == 1
    assert "pass -> wrong-value on torch/cuda:0/eager [A]" in text
    assert "wrong-value -> pass on torch/cuda:0/eager [B]" in text


def test_a_move_to_another_gpu_is_compared_and_said(diff):
    status, text = diff(report(on_gpu("A", "fail")), report(on_gpu("B", "fail")))
    assert status == 0
    assert "results on A are compared with results on B" in text


def test_what_qualifies_the_comparison_is_said(diff):
    old = report(result(), environment={"backends": {"torch": {"version": "2.12"}}})
    new = report(result("Abs"), environment={"backends": {"torch": {"version": "2.13"}}, "seed": 1}, partial="killed")
    _, text = diff(old, new)
    for note in ("torch: 2.12 -> 2.13", "seed: 0 -> 1", "new is partial: killed", "no check in common"):
        assert note in text


def test_the_pages_join_the_new_report_and_leave_it_whole(diff, tmp_path):
    new = report(result(outcome="fail", message="<b>off</b>"))
    diff(report(result()), new, "--report-dir", tmp_path / "new")
    assert "&lt;b&gt;off" in (tmp_path / "new/diff.html").read_text()
    assert "### Regressions: 1" in (tmp_path / "new/diff.md").read_text()
    assert (tmp_path / "new/index.html").read_text() == write(new, tmp_path / "again").read_text()
