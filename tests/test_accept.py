"""`dlconform accept` turns a red run green, and no other fault with it."""

import subprocess
import tomllib
from pathlib import Path

import pytest
from planting import run_planted
from support import DLCONFORM

SOURCE = """
def shifted(run):
    return replace(run, outputs={name: y * y.dtype.type(1.01) for name, y in run.outputs.items()})

def refuse(run, call):
    if call.inputs["x"].dtype == "float64":
        raise RuntimeError(f'no "kernel" [{call.inputs["x"].size}] at {hex(id(run))}')
    return run

FAULTS = {
    "Cos": lambda run, call: with_gradients(run, lambda g: g * g.dtype.type(2)),
    "Sinh": lambda run, call: with_gradients(shifted(run), lambda g: g * g.dtype.type(1.01)),
    "Atan": lambda run, call: with_gradients(run, lambda g: np.where(call.inputs["x"] == 0, 0 * g, g)),
    "Neg": refuse,
    "Asinh": lambda run, call: replace(run, outputs={k: np.nan_to_num(y) for k, y in shifted(run).outputs.items()}),
    "Sin": lambda run, call: with_gradients(run, lambda g: g * 0 if call.inputs["x"].ndim == 0 else g),
}
FURTHER = {
    "Cos": lambda run, call: with_gradients(run, lambda g: g * g.dtype.type(1.5)),
    "Sinh": lambda run, call: with_gradients(run, np.negative),
    "Atan": lambda run, call: with_gradients(run, np.zeros_like),
    "Neg": lambda run, call: [][0],
    "Asinh": lambda run, call: shifted(shifted(shifted(shifted(run)))),
    "Sin": lambda run, call: with_gradients(run, np.zeros_like),
}

class Faulty(Wrapper):
    def run(self, call):
        run = self.real.run(call)
        for faults in (FAULTS, FURTHER)[:%d]:
            run = faults[self.graph.ops[0]](run, call)
        return run
"""
OPS = ["Asinh", "Atan", "Cos", "Neg", "Sin", "Sinh"]
OPTIONS = ("--op", ",".join(OPS), "--no-retry")


def accept(folder):
    return subprocess.run([*DLCONFORM, "accept", folder], capture_output=True, text=True)


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    folder = tmp_path_factory.mktemp("red")
    outcome = run_planted(folder, SOURCE % 1, *OPTIONS, base="numpy")
    assert outcome.status == 1 and "6 causes" in outcome.output, outcome.output
    (folder / "known.toml").write_text(accept(outcome.folder).stdout)
    return folder / "known.toml"


def test_each_cause_gets_one_entry_with_its_kind(known):
    entries = tomllib.loads(known.read_text())["defect"]
    assert sorted(entry["kind"] for entry in entries) == ["raises", *["wrong"] * 5]


@pytest.mark.parametrize("seed", [0, 7])
def test_the_run_is_then_green(known, tmp_path, seed):
    outcome = run_planted(tmp_path, SOURCE % 1, *OPTIONS, "--known", known, "--seed", seed, base="numpy")
    assert outcome.status == 0, outcome.output
    assert "defect" not in tomllib.loads(accept(outcome.folder).stdout)


def test_a_further_fault_in_each_operator_is_red(known, tmp_path):
    outcome = run_planted(tmp_path, SOURCE % 2, *OPTIONS, "--known", known, base="numpy")
    assert sorted({each["subject"] for each in outcome.where(outcome="fail", known=None)}) == OPS


def test_a_report_without_measurements_is_refused():
    done = accept(Path(__file__).parent / "data" / "results-schema-1.json")
    assert (done.returncode, done.stdout) == (pytest.ExitCode.USAGE_ERROR, "") and "has no measurements" in done.stderr
