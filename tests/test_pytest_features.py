"""The checks are ordinary pytest tests: marks, node ids and other plugins work on them."""

import html
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from planting import plant
from support import DLCONFORM, Outcome

CHECKOUT = Path(__file__).parent.parent
FAULTS = """
class Faulty(Wrapper):
    def run(self, call):
        if self.graph.ops == ("Sinh",):
            time.sleep(60)
        run = self.real.run(call)
        return with_gradients(run, np.zeros_like) if self.graph.ops == ("Cos",) else run
"""
MARKING = """
import pytest

def pytest_collection_modifyitems(items):
    for item in items:
        for op, mark in {marks}.items():
            if f"[{{op}}(" in item.name:
                item.add_marker(mark)
"""


@pytest.fixture(params=["pytest", "dlconform run"])
def run(request, tmp_path):
    """Runs the planted backend's quick profile, under pytest in the checkout or under the command elsewhere."""
    env, under_pytest = plant(tmp_path, FAULTS, "numpy"), request.param == "pytest"
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"] if under_pytest else [*DLCONFORM, "run"]
    command += ["--backend=planted", "--profile=quick", "--no-retry", f"--report-dir={tmp_path / 'report'}"]

    def start(*options, marks="{}", typed=""):
        (tmp_path / "site" / "marking.py").write_text(MARKING.format(marks=marks))
        folder = CHECKOUT if under_pytest else tmp_path
        words = [*command, "-p", "marking", *options]
        done = subprocess.run(words, cwd=folder, env=env, input=typed, capture_output=True, text=True, timeout=300)
        return Outcome(done.returncode, done.stdout + done.stderr, tmp_path / "report")

    return start


def test_a_suites_mark_selects_it(run):
    outcome = run("--op=Sin", "--target=planted", "-m", "device_parity")
    assert (outcome.status, {result["suite"] for result in outcome.results}) == (0, {"device_parity"})


def test_a_plugins_xfail_and_skip_marks_hold_and_are_reported(run):
    marks = "{'Cos': pytest.mark.xfail(reason='ticket 7'), 'Sinh': pytest.mark.skip(reason='too slow')}"
    outcome = run("--op=Sin,Cos,Sinh", "-n2", marks=marks)
    assert (outcome.status, "1 passed, 1 skipped, 1 xfailed" in outcome.output) == (0, True), outcome.output
    (expected,), (skipped,) = outcome.where(subject="Cos"), outcome.where(subject="Sinh")
    assert (expected["outcome"], expected["known"], expected["notes"]["xfail"]) == ("fail", "xfail-mark", "ticket 7")
    assert (skipped["outcome"], skipped["message"]) == ("unsupported", "skipped by pytest: too slow")


def test_a_strict_xfail_that_passes_fails_the_report_too(run):
    outcome = run("--op=Sin", marks="{'Sin': pytest.mark.xfail(strict=True)}")
    assert (outcome.status, "XPASS" in outcome.report["errors"][0]) == (1, True)


def test_a_printed_node_id_runs_that_check_alone(run):
    (nodeid,) = re.findall(r"^FAILED (\S+)", run("--op=Sin,Cos").output, re.MULTILINE)
    assert nodeid.startswith("suites/test_gradients.py::")
    outcome = run(nodeid)
    assert (outcome.status, [result["subject"] for result in outcome.results]) == (1, ["Cos"])


def test_pdb_stops_in_the_check(run):
    outcome = run("--op=Cos", "--pdb", typed="p comparison.mismatches[0].diagnosis.upper()\ncontinue\n")
    assert (outcome.status, "ZERO-GRADIENT" in outcome.output) == (1, True), outcome.output


def test_pytest_html_lists_each_check(run, tmp_path):
    run("--op=Sin,Cos", f"--html={tmp_path / 'page.html'}", "--self-contained-html")
    blob = re.search('data-jsonblob="(.*?)"', (tmp_path / "page.html").read_text())[1]
    tests = json.loads(html.unescape(blob))["tests"]
    assert sorted(rows[0]["result"] for rows in tests.values()) == ["Failed", "Passed"]


def test_pytest_timeout_ends_one_check_and_the_run_goes_on(run):
    outcome = run("--op=Sinh,Cosh,Sin", marks="{'Sinh': pytest.mark.timeout(2)}")
    assert outcome.status == 1
    assert {r["subject"]: r["outcome"] for r in outcome.results} == {"Sinh": "timeout", "Cosh": "pass", "Sin": "pass"}


KEPT = """
def pytest_sessionfinish(session):
    stats = session.config.pluginmanager.get_plugin("terminalreporter").stats
    kept = [report.when for reports in stats.values() for report in reports if hasattr(report, "when")]
    where = "worker" if hasattr(session.config, "workerinput") else "controller"
    with open({folder!r} + "/" + where, "w") as file:
        file.write(" ".join(kept))
"""


def test_only_reports_that_may_be_shown_are_kept(run, tmp_path):
    (tmp_path / "site" / "kept.py").write_text(KEPT.format(folder=str(tmp_path)))
    outcome = run("-p", "kept", "-n", "1", "--op=Sin,Cos")
    assert (tmp_path / "worker").read_text() == ""
    kept = (tmp_path / "controller").read_text().split()
    assert len(kept) == len(outcome.results) and "call" in kept and "teardown" not in kept
    assert re.search(r"\d+ failed, \d+ passed", outcome.output)


def test_durations_include_setup_and_teardown(run):
    outcome = run("--op=Sin", "--durations=0", "--durations-min=0")
    assert all(re.search(rf"s {when} +suites/", outcome.output) for when in ("setup", "call", "teardown"))
