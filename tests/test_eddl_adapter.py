"""EDDL is in no registry, so CI has no build. DLCONFORM_TEST_EDDL names the Python of one."""

import os
import subprocess
from pathlib import Path

import pytest
from support import run

from dlconform._backends.discovery import discover
from dlconform.adapters.eddl import BACKEND

PYTHON = os.environ.get("DLCONFORM_TEST_EDDL")
SCRIPTS = sorted(Path(BACKEND.known_defects).with_name("defects").glob("*.py"))
with_a_build = pytest.mark.skipif(not PYTHON, reason="set DLCONFORM_TEST_EDDL to a Python that imports pyeddl")


def test_without_a_build_the_cure_is_named():
    (found,) = discover(["eddl"], {})
    if not found.unavailable:
        pytest.skip("this Python has pyeddl")

    assert "No module named 'pyeddl'" in found.unavailable
    assert "--python eddl=PATH" in found.cure


@with_a_build
def test_layers_pass_on_a_real_build(tmp_path):
    operators = {"Gemm", "Conv", "MaxPool", "AveragePool", "Relu", "Softmax"}

    outcome = run(
        tmp_path, "--backend=eddl", f"--python=eddl={PYTHON}", "--suite=gradients", f"--op={','.join(operators)}"
    )

    assert outcome.status == 0, outcome.output
    assert {op for result in outcome.where(outcome="pass") for op in result["ops"]} >= operators


@with_a_build
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_script_shows_its_defect(script):
    done = subprocess.run([PYTHON, script], capture_output=True, text=True, timeout=300)

    assert done.stderr.splitlines()[-1].startswith("AssertionError"), done.stdout + done.stderr
