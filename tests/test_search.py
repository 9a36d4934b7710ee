"""`dlconform search` from end to end, on a backend that is the oracle with one wrong rewrite, and on PyTorch."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from planting import plant
from support import DLCONFORM, Outcome, backend, run
from test_interruptions import heed_signals, wait_for

from dlconform._cli import main

TESTS = Path(__file__).parent
REWRITTEN = TESTS / "data" / "wrong-rewrites.jsonl"
DROPS_TWO_SINES = """
from dlconform._model.concrete import ConcreteCase
from dlconform._oracle.evaluation import evaluate
from dlconform.fixtures.ops import binary, shapes, unary


class Rewriting(Executor):
    def __init__(self, graph):
        sines = {name for node in graph.nodes if node.op == "Sin" for name in node.outputs}
        nodes = [replace(n, op="Identity") if n.op == "Sin" and n.inputs[0] in sines else n for n in graph.nodes]
        self.graph = replace(graph, nodes=tuple(nodes))
        if "STUCK" in os.environ and self.graph != graph and not graph.nodes[2:]:
            open(os.environ["STUCK"], "w").close()
            time.sleep(3600)

    def run(self, call):
        tensors = evaluate(ConcreteCase(self.graph, {}, call))
        return Run(*({name: x.astype(self.graph.dtype) for name, x in each.items()} for each in tensors))


Planted.operators = dict.fromkeys(["Sin", "Tanh", "Add", "Mul", "Transpose", "Slice"])
Planted.open = lambda self, graph, params, target: Rewriting(graph)
"""
SEARCH = [*DLCONFORM, "search", "--target", "planted/cpu/eager", "--report-dir", "report"]


def command(folder, words, env):
    done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    return Outcome(done.returncode, done.stdout + done.stderr, folder / "report")


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    env = plant(folder, DROPS_TWO_SINES, base="numpy")
    return command(folder, [*SEARCH, "--programs", "120", "--no-retry"], env), env


def test_a_fault_is_found_shrunk_and_then_avoided(searched, tmp_path):
    outcome, env = searched
    (failure,) = outcome.where(outcome="fail")
    assert (outcome.status, len(outcome.results), len(outcome.where(outcome="pass"))) == (1, 120, 119)
    assert (failure["subject"], failure["traits"]) == ("Sin+Sin", ["Sin>Sin"])
    assert " of 120 checks, " in outcome.output
    assert any(",draw=" in result["id"] for result in outcome.results)

    words = shlex.split(failure["rerun"])[1:]
    again = command(tmp_path, [*DLCONFORM, *words, "--report-dir", "report", "--no-retry"], env)
    assert [(each["id"], each["program"]) for each in again.results] == [(failure["id"], failure["program"])]


def test_a_stored_program_replays_and_accept_makes_it_known(searched, tmp_path, capsys):
    outcome, env = searched
    (stored,) = (outcome.folder / "repro").glob("*.jsonl")
    assert main(["accept", str(outcome.folder)]) == 0
    (tmp_path / "known.toml").write_text(capsys.readouterr().out)
    replayed = run(tmp_path, "--target", "planted/cpu/eager", "--replay", stored, "--known", "known.toml", env=env)
    assert (replayed.status, [result["outcome"] for result in replayed.results]) == (0, ["fail"]), replayed.output
    steered = command(tmp_path, [*SEARCH, "--minutes", "0.02", "--known", "known.toml", "--shard", "1/2"], env)
    assert steered.status == 0 and steered.results and not steered.where(outcome="fail"), steered.output


def test_ctrl_c_keeps_a_failure_that_a_worker_is_still_shrinking(tmp_path):
    env = plant(tmp_path, DROPS_TWO_SINES, base="numpy") | {"STUCK": str(mark := tmp_path / "stuck")}
    options = {"cwd": tmp_path, "env": env, "stdout": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen([*SEARCH, "--minutes", "5", "-n", "1"], preexec_fn=heed_signals, **options) as search:
        try:
            wait_for(mark.exists)
            journal = tmp_path / "report" / "dlconform-unfinished.jsonl"
            wait_for(lambda: journal.exists() and "before this was shrunk" in journal.read_text())
            os.killpg(search.pid, signal.SIGINT)
            assert search.wait(120) == 2
        finally:
            search.kill()
    outcome = Outcome(2, "", tmp_path / "report")
    assert "interrupted" in outcome.report["partial"]
    assert [bool(result["program"]) for result in outcome.where(outcome="fail")] == [True]


MERGES_TWO_PROGRAMS = """
class Merging(Rewriting):
    def __init__(self, graph, is_compiled):
        firsts = [n for n in graph.nodes if n.inputs[0] in graph.inputs]
        sines = {n.inputs[0] for n in firsts if n.op == "Sin"}
        wrong = [n for n in firsts if is_compiled and n.op == "Tanh" and sines - {n.inputs[0]}]
        self.graph = replace(graph, nodes=tuple(replace(n, op="Sin") if n in wrong else n for n in graph.nodes))


Planted.open = lambda self, graph, params, target: Merging(graph, target.batched)
Planted.targets = lambda self: [Target("cpu", "eager"), Target("cpu", "jit", batched=True)]
"""


def test_a_fault_that_needs_two_programs_of_a_batch_shrinks_to_one_program(tmp_path):
    """The planted compiler takes the tanh of one input for a sine, if another input has a sine."""
    env = plant(tmp_path, DROPS_TWO_SINES + MERGES_TWO_PROGRAMS, base="numpy")
    words = [word.replace("eager", "jit") for word in SEARCH]
    outcome = command(tmp_path, [*words, "--programs", "6", "--op", "Sin,Tanh", "--no-retry"], env)
    together = [each for each in outcome.where(outcome="fail") if each["rerun"].count("--case") > 1]
    assert together and {(each["subject"], "batch-only" in each["notes"]) for each in together} == {("Sin+Tanh", False)}
    again = command(tmp_path, [*DLCONFORM, *shlex.split(together[0]["rerun"])[1:], "--report-dir", "report"], env)
    assert again.where(id=together[0]["id"], subject="Sin+Tanh"), again.output


def test_a_search_needs_a_limit(capsys):
    assert main(["search", "--backend", "torch"]) == 4
    assert "--minutes N or --programs N" in capsys.readouterr().err


def replay_on_wrong_rewrites(folder, programs, preload="wrong_rewrites"):
    backend("torch")
    paths = filter(None, [str(TESTS), str(folder), os.environ.get("PYTHONPATH")])
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    options = ["--preload", f"torch={preload}", "--compiler", "rewriting", "--target", "torch/cpu/rewriting"]
    return run(folder, *options, "--replay", programs, "--no-retry", env=env), env


def test_faults_of_later_calls_masks_and_writes_get_standalone_scripts(tmp_path):
    """Each stored program meets one of the wrong rewrites."""
    outcome, env = replay_on_wrong_rewrites(tmp_path, REWRITTEN)
    assert len(outcome.results) == 4
    for result in outcome.results:
        assert (result["outcome"], result["blamed"], result["standalone"]) == ("fail", "", True), result["message"]
        assert len(json.loads(result["program"])["nodes"]) <= 4 and result["script"].count("\n") < 30
    assert {"rescaled", "resized", "dropout", "writes-view"} <= {t for each in outcome.results for t in each["traits"]}

    (dropout,) = (each["script"] for each in outcome.results if "dropout" in each["traits"])
    faulty, mended = (
        subprocess.run([sys.executable, "-c", dropout], env=env | {"WRONG_REWRITES": on}, capture_output=True)
        for on in ("fresh_mask", "none")
    )
    assert b"AssertionError: d/dx" in faulty.stderr
    assert mended.returncode == 0, mended.stderr


def test_a_dropout_that_cannot_be_printed_gets_a_script_that_passes_after_a_fix(tmp_path):
    (tmp_path / "unprinted.py").write_text(
        "import wrong_rewrites\n"
        "from dlconform.adapters.pytorch.adapter import TorchAdapter\n"
        "TorchAdapter.printer = None\n"
    )
    (program,) = (line for line in REWRITTEN.read_text().splitlines() if "Dropout" in line)
    (tmp_path / "dropout.jsonl").write_text(program)
    outcome, env = replay_on_wrong_rewrites(tmp_path, tmp_path / "dropout.jsonl", "unprinted")
    (result,) = outcome.results
    assert (result["outcome"], result["standalone"]) == ("fail", False)

    command = [sys.executable, "-c", result["script"]]
    faulty, mended = (
        subprocess.run(command, cwd=tmp_path, env=env | {"WRONG_REWRITES": on}, capture_output=True, text=True)
        for on in ("fresh_mask", "none")
    )
    assert "1 new failure" in faulty.stdout and "the check still fails" in faulty.stderr
    assert mended.returncode == 0, mended.stdout + mended.stderr
