"""An adapter from outside the repository: the worked example, installed and run on OpenCL."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import lacking, run

EXAMPLE = Path(__file__).parent.parent / "examples" / "tinygrad-adapter"
OPERATORS = {"Mul", "Sigmoid"}


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="module")
def opencl_device():
    probe = python("-c", "from tinygrad import Device; print(Device['CL'].device_name)")
    if probe.returncode:
        lacking(f"tinygrad finds no OpenCL device (docs/adapters.md has the packages): {probe.stderr.strip()[-200:]}")
    return probe.stdout.strip()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source")  # building writes into the source tree
    site = folder / "site"
    pip = python("-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", site, source)
    assert pip.returncode == 0, pip.stdout + pip.stderr
    return site


def run_on_tinygrad(site, folder, *options):
    return run(folder, "--backend=tinygrad", "--profile=quick", *options, env={**os.environ, "PYTHONPATH": str(site)})


def test_example_is_short():
    assert 0 < sum(len(file.read_text().splitlines()) for file in EXAMPLE.glob("dlconform_tinygrad/*.py")) < 150


def test_example_passes_on_opencl(opencl_device, installed, tmp_path):
    outcome = run_on_tinygrad(installed, tmp_path, f"--op={','.join(OPERATORS)},Erf")

    assert [error.partition(":")[0] for error in outcome.report["errors"]] == ["--op Erf"], outcome.output
    assert {result["outcome"] for result in outcome.results if not result["known"]} <= {"pass", "unsupported", "void"}
    assert opencl_device in json.dumps(outcome.report["environment"])
    passes = outcome.where(outcome="pass")
    assert {result["target"] for result in passes} == {"tinygrad/cl/eager"}
    assert {op for result in passes for op in result["ops"]} == OPERATORS
    assert {result["outcome"] for result in outcome.where(ops=["Erf"])} == {"unsupported"}


def test_example_notices_another_device(opencl_device, installed, tmp_path):
    site = shutil.copytree(installed, tmp_path / "site", ignore=shutil.ignore_patterns("__pycache__"))
    file = site / "dlconform_tinygrad" / "adapter.py"
    file.write_text(file.read_text().replace("device=DEVICE", 'device="PYTHON"'))

    outcome = run_on_tinygrad(site, tmp_path, "--op=Sigmoid", "--no-retry")

    assert outcome.status == 1
    assert not outcome.where(outcome="pass")
    assert any("is on PYTHON, not on CL" in result["message"] for result in outcome.results)
