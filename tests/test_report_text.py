"""The terminal summary and the Markdown summary."""

from pathlib import Path

from report_samples import report, result

from dlconform.reports import summary, write


def text_of(*results, **fields):
    return summary(report(*results, **fields), Path("my out/index.html"))


def test_the_table_keeps_backends_suites_and_statuses_apart():
    lines = text_of(
        *(result(size=size) for size in range(5)),
        result("Abs", "fail"),
        result("Conv", "crash", suite="weight_sync"),
        *(result("Tan", "crash", "jax/cpu/jit", size=size, known="tan") for size in range(2)),
        *(result("Erf", "unsupported", "jax/cpu/jit", size=size) for size in range(3)),
        result("Exp", "void", "jax/cpu/jit"),
    ).splitlines()
    assert [" ".join(line.split()) for line in lines[:3]] == [
        "passed/checked gradients weight_sync | new crash known unsupported void",
        "jax 0/2 - | 0 0 2 3 1",
        "torch ! 5/6 ! 0/1 | 1 1 0 0 0",
    ]
    assert lines[-2:] == [
        "FAILED: 2 new failures, 2 failures from known defects, 5 of 9 checks passed",
        "Report: my out/index.html",
    ]


def test_a_failure_comes_with_its_script_and_its_command():
    failure = result(outcome="fail", rerun="dlconform run --op Relu")
    text = text_of(failure)
    for part in (failure.id, "Relu is off", f"python 'my out/{failure.script_path}'", "Rerun: dlconform run --op Relu"):
        assert part in text


def test_known_defects_pass_and_those_that_explain_nothing_are_fixed():
    results, known = [result(outcome="fail", known="seen")], {"seen": {}, "gone": {}}
    text = text_of(*results, known_defects=known)
    assert "PASSED" in text
    assert "1 known defect, in 1 result" in text
    assert "now fixed for these cases: gone\n" in text
    assert "fixed" not in text_of(*results, known_defects=known, environment={"shard": [1, 2]})


def test_notices_appear_once_and_set_the_verdict():
    backends = {"caffe": {"unavailable": "no such module", "cure": "dlconform install caffe"}}
    text = text_of(result(), environment={"backends": backends}, warnings=["a GPU is unused"], partial="interrupted")
    for part in ("no such module", "dlconform install caffe", "a GPU is unused", "partial: interrupted", "INCOMPLETE"):
        assert text.count(part) == 1
    assert "Error: nothing was checked\n\nFAILED" in text_of(errors=["nothing was checked"])


def test_known_defects_are_counted_by_kind_and_marks_are_shown(tmp_path):
    kinds = {"a": {"kind": "wrong"}, "b": {"kind": "precision"}, "c": {"kind": "wrong"}, "d": {}}
    results = [result(outcome="fail", size=name, known=name) for name in kinds]
    results.append(result("Sin", "fail", notes={"flaky": "passes alone", "resembles": "a, but is larger"}))
    write(report(*results, known_defects=kinds), tmp_path)
    for text in (text_of(*results, known_defects=kinds), (tmp_path / "summary.md").read_text()):
        assert "4 known defects (2 silently wrong, 1 loses precision, 1 of no stated kind)" in text
        assert "1 new failure, 1 cause" in text
        assert "in Sin on torch/cpu/eager, flaky" in text and "Resembles a, but is larger" in text


def test_a_cause_has_its_command_and_a_bug_report_with_its_own_runs_versions(tmp_path):
    def run(gpu, version):
        backend = {"versions": {"torch": version}, "targets": [{"name": "torch/cuda:0/eager", "hardware": gpu}]}
        return {"driver": f"driver of {gpu}", "backends": {"torch": backend}}

    script = "print('```')\nassert 1 < 0\n"
    failure = result("Sin", "fail", "torch/cuda:0/eager", hardware="B", rerun="dlconform run --op '*'", script=script)
    write(report(failure, environment={"runs": [run("A", "2.1"), run("B", "2.2")]}), tmp_path)
    assert "\n```sh\ndlconform run --op '*'\n```\n" in (tmp_path / "summary.md").read_text()
    (bug,) = (path.read_text() for path in (tmp_path / "bugs").iterdir())
    for part in ("# wrong-value in Sin", f"````python\n{script}````", "- torch: 2.2\n- GPU: B\n- Driver: driver of B"):
        assert part in bug
    write(report(result()), tmp_path)
    assert not (tmp_path / "bugs").exists()


def test_the_summary_is_bounded():
    text = text_of(*(result(f"Op{n}", "fail", f"torch/cpu/{n}", message="long " * 999) for n in range(200)))
    assert "190 more causes" in text
    assert len(text) < 7000


def test_foreign_text_cannot_steer_the_terminal():
    assert r"\x1b[2J\udcff\r." in text_of(result(outcome="fail", message="\x1b[2J\udcff\r."))


def test_markdown_has_the_scores_and_keeps_foreign_text_as_text(tmp_path):
    passes = (result(size=size) for size in range(1999))
    message = "a|b <img src=x> [c](javascript:d) `e`"
    write(report(*passes, result("Abs", "fail", message=message), warnings=["one\n# two"]), tmp_path)
    text = (tmp_path / "summary.md").read_text()
    assert text.startswith("## dlconform: Failed\n")
    assert "\n| torch | gradients | 99.9% | 100% | 0 | 0 | 1 | 0 | 1,999 | 0 | 0 |\n" in text
    assert r"a\|b \<img src=x\> \[c\](javascript:d) \`e\`" in text
    assert "one \\# two" in text
