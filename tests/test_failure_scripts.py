"""A failure's script replays it, and tells whether the fault is there."""

import subprocess
import sys

import pytest
from planting import plant, run_planted
from support import backend

from dlconform import fixtures
from dlconform._backends.live import LiveTarget
from dlconform._backends.runner import CaseRunner
from dlconform._backends.target import targets_of
from dlconform._cases.cases import cases_of
from dlconform._oracle.registry import SUBJECTS
from dlconform._repro.script import script_for


def execute(script, folder, env=None):
    (folder / "script.py").write_text(script)
    return subprocess.run([sys.executable, "script.py"], cwd=folder, env=env, capture_output=True, text=True)


def first_failure(name, mode, op, variant):
    """A real defect, whose shipped script would otherwise stand in for the generated one."""
    fixtures.load()
    found, runner = backend(name), CaseRunner(0, 180)
    target = next(each for each in targets_of(found) if each.name == f"{name}/{mode}")
    try:
        for case in [
            each for each in cases_of(SUBJECTS[op]) if each.variant.name == variant and not target.lacks(each)
        ]:
            live = LiveTarget(runner, target)
            if (comparison := live.run(case)).mismatches:
                return script_for(case.id, live.transcript, comparison.mismatches[0], comparison.source)
    finally:
        runner.pool.close()
    pytest.skip(f"{name} {found.version} has no such defect")


@pytest.mark.parametrize(
    ("name", "target", "op", "variant"),
    [
        ("torch", "cpu/eager", "Ldexp", "forward-mode"),
        ("torch", "cpu/channels-last", "Ldexp", ""),
        ("tensorflow", "cpu/graph", "Celu", "zeros"),
        ("jax", "cpu/jit", "Ldexp", "zeros"),
        ("mxnet", "cpu/symbol", "ReduceProd", "zeros"),
        ("caffe", "cpu/net", "ViewsInARow", ""),
    ],
)
def test_a_real_defects_script_shows_it(tmp_path, name, target, op, variant):
    script = first_failure(name, target, op, variant)
    done = execute(script, tmp_path)
    assert (done.returncode, "should be" in done.stdout) == (0, True), done.stderr


PLANTED = """
FAULTS = {
    "Cos": lambda run: with_gradients(run, lambda g: g * 2),
    "Sinh": lambda run: with_gradients(run, lambda g: None),
    "Atan": lambda run: with_gradients(run, lambda g: g.astype("float64")),
    "Neg": lambda run: replace(run, inputs={"x": run.inputs["x"] + 1}),
    "Log1p": lambda run: [][0],
    "Cosh": lambda run: os.abort(),
}

class Faulty(Wrapper):
    def run(self, call):
        run = self.real.run(call)
        return run if "MENDED" in os.environ else FAULTS[self.graph.ops[0]](run)
"""


def test_each_kind_of_script_tells_a_fault_from_its_cure(tmp_path):
    selection = ("--op", "Cos,Sinh,Atan,Neg,Log1p,Cosh", "--profile", "quick", "--no-retry")
    outcome = run_planted(tmp_path, PLANTED, *selection, base="numpy")
    scripts = {result["subject"]: result["script"] for result in outcome.results}
    assert {path.read_text() for path in (outcome.folder / "repro").iterdir()} == set(scripts.values())
    env = plant(tmp_path, PLANTED, "numpy")
    statuses = {op: execute(script, tmp_path, env).returncode for op, script in scripts.items()}
    assert statuses == {"Cos": 0, "Sinh": 0, "Atan": 0, "Neg": 0, "Log1p": 0, "Cosh": 0}
    mended = [execute(script, tmp_path, env | {"MENDED": "1"}) for script in scripts.values()]
    assert [(done.returncode, "Traceback" in done.stderr) for done in mended] == [(1, False)] * 6
