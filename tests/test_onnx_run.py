"""`dlconform run --model`, on torch's own exports."""

import os
import shlex
import subprocess
import sys

import numpy as np
import onnx
import onnx_models
import pytest
from planting import plant
from support import DLCONFORM, backend, run

from dlconform import fixtures
from dlconform._onnx.importer import convert
from dlconform._onnx.reading import read
from dlconform._oracle.evaluation import forward

NAMES = ("residual", "transformer")
WRONG_TANH = """
import torch

Planted.operators = {**Real.operators, "Tanh": lambda x: torch.tanh(x) + (x - x.detach()) / 100}
"""


def test_exports_mean_what_torch_computed_and_pass(tmp_path):
    backend("torch")
    subprocess.run([sys.executable, onnx_models.__file__, tmp_path], check=True, capture_output=True)
    fixtures.load()
    for name in NAMES:
        example = np.load(tmp_path / f"{name}.npz")
        imported = convert(read(tmp_path / f"{name}.onnx"), {"x": example["x"]})
        graph, leaves = imported.plan.graph, imported.plan.leaves
        stored = {leaf: spec.domain.draw(None, spec.shape) for leaf, spec in leaves.items()}
        ours = forward(graph, stored, training=imported.training)[graph.outputs[0]]
        np.testing.assert_allclose(ours, example["y"], atol=1e-5)

    models = [f"--model={name}.onnx" for name in NAMES]
    outcome = run(tmp_path, *models, "--dim", "batch=3", "--op", "Erfinv", "--target", "torch/cpu/eager", "-n", "2")
    assert outcome.status == 0, outcome.output
    assert {result["subject"] for result in outcome.results} == {"residual.onnx", "transformer.onnx", "Erfinv"}
    for name in NAMES:
        assert {result["outcome"] for result in outcome.where(subject=f"{name}.onnx")} == {"pass"}
    selection = outcome.report["environment"]["selection"]
    assert selection["model"] == ["residual.onnx", "transformer.onnx"]
    assert (selection["dim"], selection["op"]) == (["batch=3"], ["Erfinv"])

    backend("onnxruntime")
    forward_only = run(tmp_path, *models, "--backend", "onnxruntime", "--dtype", "float32")
    assert [result["outcome"] for result in forward_only.where(check="device_parity")] == ["pass"] * 4


def test_scales_indices_and_lengths_give_no_false_failure(tmp_path):
    backend("torch")
    onnx.save(onnx_models.detector(), tmp_path / "net.onnx")
    outcome = run(tmp_path, "--model", "net.onnx", "--target", "torch/cpu/eager", "--profile", "quick")
    assert outcome.status == 0, outcome.output
    assert {result["outcome"] for result in outcome.results} == {"pass"}


def test_a_faulty_layer_is_named_as_the_user_names_it(tmp_path):
    env = plant(tmp_path, WRONG_TANH)
    onnx.save(onnx_models.perceptron(), tmp_path / "my net.onnx")
    options = ("--target", "planted/cpu/eager", "--profile", "quick", "--no-retry")
    outcome = run(tmp_path, "--model", "my net.onnx", "--dim", "batch=5", *options, env=env)
    (failure,) = outcome.where(suite="gradients", outcome="fail")
    assert "The first layer that diverges is /act/Tanh (Tanh)" in failure["message"]
    assert "d/dfc.0/weight:0" in failure["message"]
    assert {"/fc.0/MatMul", "/act/Tanh"} <= {layer["name"] for layer in failure["evidence"]["layers"]}

    words = [*DLCONFORM, *shlex.split(failure["rerun"])[1:], "--no-retry"]
    again = subprocess.run(words, cwd=outcome.folder, env=env, capture_output=True, text=True)
    assert again.returncode == 1
    assert failure["message"].splitlines()[0][:60] in " ".join(again.stdout.split())


@pytest.mark.parametrize(
    ("options", "complaint"),
    [(["--model", "net.onnx"], "lacks 1 of its operators: Hardmax"), (["--dim", "batch"], "takes NAME=SIZE")],
)
def test_a_refusal_comes_before_any_backend_starts(tmp_path, options, complaint):
    onnx.save(onnx_models.parsed("(float[2] x) => (float[2] y) { y = Hardmax(x) }"), tmp_path / "net.onnx")
    outcome = run(tmp_path, *options)
    assert outcome.status == pytest.ExitCode.USAGE_ERROR
    assert complaint in outcome.output
    assert "Looking for" not in outcome.output


def test_nested_functions_are_refused_in_one_line_and_little_memory(tmp_path):
    onnx.save(onnx_models.nested(26, "h = {0}(a) b = {0}(h)"), tmp_path / "net.onnx")
    command = ["bash", "-c", 'ulimit -v 2000000; exec "$@"', "-", *DLCONFORM, "run", "--model", "net.onnx"]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}  # each thread reserves address space
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60)
    (line,) = (done.stdout + done.stderr).strip().splitlines()
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "net.onnx: it has more than 50,000 nodes" in line
