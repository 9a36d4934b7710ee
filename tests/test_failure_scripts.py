"""A failure's script fails while the fault is there, and passes once it is gone."""

import json
import os
import subprocess
import sys

import pytest
from planting import plant, run_planted
from support import backend

from dlconform._backends.discovery import load_backend

# Each changes the framework itself, and gives a function that mends it.
PATCH = """
def patch(owner, name, change):
    real = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **keywords: change(real, *arguments, **keywords))
    MENDS.append(lambda: setattr(owner, name, real))
MENDS = []
"""
FAULTS = {
    "torch": """
import torch, torch.nn.functional as F
def wrong_if_transposed(real, x):
    y = real(x)
    if y.requires_grad:
        y.register_hook(lambda g: g if g.is_contiguous() or g.stride(-2) != 1 else 2 * g)
    return y
def refuse(real, x, *rest):
    if x.dtype == torch.float64:
        raise RuntimeError("no kernel")
    return real(x, *rest)
patch(F, "sigmoid", wrong_if_transposed)
patch(F, "elu", refuse)
patch(torch, "atan", lambda real, x: real(x).detach())
patch(F, "conv2d", lambda real, x, w, b, stride, pad, dilation, groups: real(x, w, b, stride, pad, dilation, groups)
      + (min(max(stride), max(dilation)) > 1))
""",
    "jax": """
import jax
patch(jax.numpy, "flip", lambda real, x, axes: real(x, axes) + x - jax.lax.stop_gradient(x))
""",
    "tensorflow": """
import tensorflow as tf
patch(tf.nn, "bias_add", lambda real, x, b: real(x, b + 0.5 * (b - tf.stop_gradient(b))))
""",
    "mxnet": """
import mxnet as mx
for F in (mx.nd, mx.sym):
    patch(F, "Convolution", lambda real, *inputs, **options: real(*inputs, **options) * 1.5)
""",
    "caffe": """
import caffe
def doubled(real, net):
    real(net)
    net.blobs["x"].diff[...] *= 2
patch(caffe.Net, "backward", doubled)
""",
}
CASES = {
    "torch": [
        "gradients/Sigmoid(*",
        "gradients/SelfGated(*",
        "*/Elu(*/float64@*",
        "*/Atan(*/float32@*",
        "*/Conv(*/float32@*",
    ],
    "jax": ["gradients/Flip(*/float32@*"],
    "tensorflow": ["gradients/ConvTranspose(*/float32@*"],
    "mxnet": ["*/Conv(*/float32@*"],
    "caffe": ["gradients/Conv(*/float32@*"],
}
TARGETS = {"torch": "cpu/eager", "jax": "cpu/jit", "tensorflow": "cpu/eager", "mxnet": "cpu/symbol", "caffe": "cpu/net"}
# Loading a framework takes seconds, so one process runs all the scripts: with the faults, and then without.
RUNNER = """
import json, runpy, sys
sys.modules["dlconform"] = None
def ending(script):
    try:
        runpy.run_path(script)
    except Exception as error:
        return type(error).__name__
before = [ending(script) for script in sys.argv[1:]]
for mend in MENDS:
    mend()
print(json.dumps([before, [ending(script) for script in sys.argv[1:]]]))
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    outcomes = {}

    def outcome(name):
        if name not in outcomes:
            options = [f"--target=planted/{TARGETS[name]}", "--no-retry", *(f"--case={each}" for each in CASES[name])]
            ops = ",".join(each.split("/")[1].rstrip("(*") for each in CASES[name])
            folder = tmp_path_factory.mktemp(name)
            outcomes[name] = run_planted(
                folder, PATCH + FAULTS[name], *options, "--profile=standard", "--op", ops, base=name
            )
        return outcomes[name]

    return outcome


@pytest.mark.parametrize("name", FAULTS)
def test_scripts_need_only_the_framework_and_tell_a_fault_from_its_cure(faulty, name, tmp_path):
    failures = faulty(name).where(outcome="fail")
    assert failures and [each["id"] for each in failures if not each["standalone"]] == []
    assert max(each["script"].count("\n") for each in failures) < 40
    shortest = sorted(failures, key=lambda each: -len(each["script"]))
    sample = [*{(each["subject"], each["variant"]): each for each in shortest}.values(), shortest[0]]
    for number, each in enumerate(sample):
        (tmp_path / f"{number}.py").write_text(each["script"])
    settings = {key: value for key, value in load_backend(name).environment.items() if "{" not in value}
    command = [backend(name).interpreter, "-c", PATCH + FAULTS[name] + RUNNER, *(f"{n}.py" for n in range(len(sample)))]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True)
    endings = ["RuntimeError" if each["error"] else "AssertionError" for each in sample]
    assert json.loads(done.stdout.splitlines()[-1]) == [endings, [None] * len(sample)], done.stderr


def test_the_first_failure_is_shrunk_to_what_the_fault_needs(faulty):
    conv, sigmoid = (
        min((each["script"] for each in faulty("torch").where(outcome="fail", subject=op)), key=len)
        for op in ("Conv", "Sigmoid")
    )
    assert "F.conv2d(x, w, None, " in conv and "backward" not in conv and len(conv) < 1000, conv
    assert "    return torch.atan(x)\n" in faulty("torch").where(outcome="fail", subject="Atan")[0]["script"]
    assert "grad_out.mT.contiguous().mT" in sigmoid and len(sigmoid) < 900, sigmoid


def test_a_layer_is_blamed_under_the_variant_that_failed(faulty):
    (failure,) = faulty("torch").where(outcome="fail", subject="SelfGated", variant="transposed:cotangent")
    assert "(Sigmoid), going backward" in failure["message"]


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


def execute(script, folder, env=None):
    (folder / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, env=env, capture_output=True, text=True)
    return done.returncode, done.stderr.rstrip().rpartition("\n")[2].partition(":")[0]


def test_without_a_printer_each_kind_of_fault_is_replayed(tmp_path):
    selection = ("--op", "Cos,Sinh,Atan,Neg,Log1p,Cosh", "--profile", "quick", "--no-retry")
    outcome = run_planted(tmp_path, PLANTED, *selection, base="numpy")
    scripts = [result["script"] for result in outcome.results]
    assert {path.read_text() for path in (outcome.folder / "repro").iterdir()} == set(scripts)
    env = plant(tmp_path, PLANTED, "numpy")
    assert [execute(script, tmp_path, env) for script in scripts] == [(1, "AssertionError")] * 6
    assert [execute(script, tmp_path, env | {"MENDED": "1"}) for script in scripts] == [(0, "")] * 6


def test_a_fault_outside_the_framework_is_not_printed_as_the_frameworks(tmp_path):
    selection = ("--case", "gradients/Neg(*", "--op", "Neg", "--profile", "quick", "--no-retry")
    (failure,) = run_planted(tmp_path, PLANTED, *selection, base="caffe").where(outcome="fail")
    assert not failure["standalone"] and "replay(" in failure["script"]


def test_a_failure_that_needs_its_process_runs_its_check_again(tmp_path):
    source = """
    CALLS = []

    class Faulty(Wrapper):
        def run(self, call):
            CALLS.append(call)
            worn = len(CALLS) > 2 and "MENDED" not in os.environ
            return with_gradients(self.real.run(call), lambda g: g * (1 + worn))
    """
    outcome = run_planted(tmp_path, source, "--op", "Cos,Sin", "--profile", "quick", base="numpy")
    (failure,) = outcome.where(outcome="fail")
    env = plant(tmp_path, source, "numpy")
    assert execute(failure["script"], tmp_path, env) == (1, "AssertionError")
    assert execute(failure["script"], tmp_path, env | {"MENDED": "1"})[0] == 0
