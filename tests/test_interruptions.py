"""A run that is stopped leaves no process behind, and a report that says it is partial."""

import json
import os
import signal
import subprocess
import time

import psutil
import pytest
import report_samples
from planting import plant
from report_samples import command
from support import DLCONFORM

from dlconform.reports import read, write

HANGS_ON_COSH = """
class Faulty(Wrapper):
    def run(self, call):
        if self.graph.ops == ("Cosh",) and not os.path.exists({mark!r}):
            with open({mark!r} + ".new", "w") as mark:
                mark.write(str(os.getpid()))
            os.rename({mark!r} + ".new", {mark!r})
            time.sleep(3600)
        return self.real.run(call)
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def heed_signals():
    """A background job inherits "ignore"."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def stopped_run(folder, workers, stop):
    """Calls `stop(the run, the pid of the pytest process that is stuck)`. Gives the report, if there is one."""
    mark = folder / "stuck"
    env = plant(folder, HANGS_ON_COSH.format(mark=str(mark)), base="numpy")
    options = ["--target", "planted/cpu/eager", "--op", "Cos,Atan,Cosh", "-n", str(workers), "--report-dir", "out"]
    with subprocess.Popen(
        [*DLCONFORM, "run", *options],
        cwd=folder,
        env=env,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=heed_signals,
    ) as run:
        try:
            wait_for(mark.exists)
            family = psutil.Process(run.pid).children(recursive=True)
            parents = psutil.Process(int(mark.read_text())).parents()
            stop(run, next(each.pid for each in parents if "dlconform._backends.worker" not in each.cmdline()))
            assert run.wait(120) != 0
        finally:
            run.kill()
    assert len(family) >= 2
    wait_for(lambda: all(map(is_gone, family)))
    results = folder / "out" / "results.json"
    return json.loads(results.read_text()) if results.exists() else None


@pytest.mark.parametrize("workers", [0, 2])
def test_ctrl_c(tmp_path, workers):
    report = stopped_run(tmp_path, workers, lambda run, stuck: os.killpg(run.pid, signal.SIGINT))
    assert "interrupted" in report["partial"]
    assert any(result["outcome"] == "pass" for result in report["results"])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_cancelled_job_or_a_closed_terminal(tmp_path, number):
    report = stopped_run(tmp_path, 0, lambda run, stuck: run.send_signal(number))
    assert "interrupted" in report["partial"]
    assert not list(tmp_path.glob("out/*.jsonl"))


def test_a_killed_worker(tmp_path):
    report = stopped_run(tmp_path, 2, lambda run, stuck: os.kill(stuck, signal.SIGKILL))
    assert report["partial"].startswith("a pytest worker died: 1 of ")
    assert not report["errors"]


def test_even_a_killed_run_takes_its_backends_along_and_leaves_its_results(tmp_path):
    assert stopped_run(tmp_path, 0, lambda run, stuck: run.kill()) is None
    assert command("merge", tmp_path / "out", "--report-dir", tmp_path / "merged") == 1
    merged = read(tmp_path / "merged")
    assert "killed" in merged.partial
    assert {result.subject for result in merged.results if result.outcome == "pass"} >= {"Cos"}


def test_a_closed_pipe_keeps_the_earlier_report(tmp_path):
    write(earlier := report_samples.report(report_samples.result()), tmp_path / "out")
    words = [*DLCONFORM, "run", "--backend=planted", "--op=Cos", "--report-dir=out"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, cwd=tmp_path, env=plant(tmp_path, "", base="numpy"), text=True, **pipes) as run:
        run.stdout.close()
        assert "Traceback" not in run.stderr.read()
    assert (run.returncode != 0, read(tmp_path / "out")) == (True, earlier)
