"""The GitHub Actions workflows: actionlint, and the matrix's own shell steps run here."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from report_samples import program, report, result

from dlconform.reports import read, write

ROOT = Path(__file__).parent.parent
WORKFLOWS = sorted((ROOT / ".github/workflows").glob("*.yml"))


def test_actionlint_accepts_the_workflows():
    done = subprocess.run([program("actionlint"), *WORKFLOWS], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_expression_is_pasted_into_a_shell():
    blocks = [
        found
        for path in WORKFLOWS
        for found in re.findall(r"(?m)^( {6}- | {8})run:(.*(?:\n {10}.*)*)", path.read_text())
    ]
    assert len(blocks) > 5
    assert [script for _, script in blocks if "${{" in script] == []


@pytest.fixture
def step(tmp_path):
    """Runs a step of the GPU matrix, by its id, as a runner would."""

    def run(name, **variables):
        text = (ROOT / ".github/workflows/gpu-matrix.yml").read_text()
        script = re.search(rf"- id: {name}\n(?: {{8}}.*\n)*? {{8}}run: \|\n((?: {{10}}.*\n)+)", text)[1]
        path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
        files = {"GITHUB_OUTPUT": "output", "GITHUB_STEP_SUMMARY": "summary"}
        (tmp_path / "step.sh").write_text(textwrap.dedent(script))
        return subprocess.run(
            ["bash", "-eo", "pipefail", "step.sh"],
            cwd=tmp_path,
            env=os.environ | files | variables | {"PATH": path},
            capture_output=True,
            text=True,
        )

    return run


def outputs(folder):
    return dict(line.split("=") for line in (folder / "output").read_text().splitlines())


def test_the_plan_numbers_the_shards_and_tells_calls_apart(step, tmp_path):
    assert step("plan", SHARDS="0").returncode == 1
    assert step("plan", SHARDS="3", INPUTS="one").returncode == 0
    first = outputs(tmp_path)
    assert first["shards"] == "[1,2,3]"
    step("plan", SHARDS="3", INPUTS="another")
    assert outputs(tmp_path)["call"] != first["call"]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"PRELOAD": "torch=acme\n", "COMPILERS": "acme"}, ""),
        ({"PRELOAD": "jax=acme"}, "'jax=acme' must start with one of the backends"),
        ({"PRELOAD": "torch"}, "'torch' must start"),
        ({"BACKENDS": '["jax"]', "COMPILERS": "acme"}, "compilers needs torch"),
        ({"BACKENDS": '["caffe"]'}, "only a CPU build of caffe"),
        ({"BACKENDS": '["caffe"]', "DEVICE": "cpu"}, ""),
        ({"BACKENDS": '["caffe", "mxnet"]', "PYTHONS": "caffe=/opt/python", "PACKAGES": "mxnet-cu112"}, ""),
    ],
)
def test_inputs_that_cannot_work_are_refused_before_any_gpu_is_taken(step, given, complaint):
    done = step("inputs", **{"BACKENDS": '["torch"]', "DEVICE": "cuda*"} | given)
    assert (done.returncode, complaint in done.stdout) == (bool(complaint), True), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("given", "repository", "ref"),
    [
        ({}, "us/dlconform", "abc"),
        ({"REPOSITORY": "Us/dlconform"}, "Us/dlconform", "abc"),
        ({"REF": "v2"}, "us/dlconform", "v2"),
        ({"REPOSITORY": "fork/dlconform"}, "fork/dlconform", ""),
    ],
)
def test_dlconform_comes_from_the_commit_that_the_caller_pinned(step, tmp_path, given, repository, ref):
    step("source", OWN_REPOSITORY="us/dlconform", OWN_COMMIT="abc", **given)
    assert outputs(tmp_path) == {"repository": repository, "ref": ref}


@pytest.mark.parametrize(
    ("backend", "passed"),
    [
        ("torch", ["--preload=torch=acme", "--compiler=one", "--compiler=$(two) *"]),
        ("jax", ["--python=jax=/my env/python", "--preload=jax=plugin"]),
    ],
)
def test_a_job_becomes_dlconform_with_its_backends_options(step, tmp_path, backend, passed):
    stand_in = tmp_path / "dlconform"
    stand_in.write_text('#!/bin/sh\nprintf "%s\\n" "$PPID" "$@"\n')
    stand_in.chmod(0o755)
    given = {"PRELOAD": "torch=acme\njax=plugin\n", "COMPILERS": "one\n$(two) *", "PYTHONS": "jax=/my env/python"}
    given |= {"PROFILE": "quick", "SHARD": "1/2", "DEVICE": "acme*", "KNOWN": "ours.toml", "REPORT": "out"}
    parent, *arguments = step("check", BACKEND=backend, **given).stdout.splitlines()
    assert int(parent) == os.getpid(), "a shell in between would take the signal of a time-out"
    usual = f"run -n auto --backend {backend} --profile quick --shard 1/2 --require {backend}/acme*".split()
    assert arguments == [*usual, *passed, "--known=caller/ours.toml", "--report-dir", "out"]


def test_publishing_merges_and_flags_a_regression(step, tmp_path):
    write(report(result("Abs"), result("Relu")), tmp_path / "baseline")
    write(report(result("Abs"), environment={"shard": [1, 2]}), tmp_path / "shards/torch-0")
    write(report(result("Relu", "fail", known="relu"), environment={"shard": [2, 2]}), tmp_path / "shards/torch-1")
    steps = [step(name) for name in ("merge", "diff", "summary")]
    assert [done.returncode for done in steps] == [0, 1, 0], [done.stderr for done in steps]
    assert len(read(tmp_path / "report").results) == 2
    summary = (tmp_path / "summary").read_text()
    assert "## dlconform diff: Regressed" in summary
    assert "## dlconform: Passed" in summary
