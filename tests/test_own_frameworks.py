"""check_op and check_model in processes of their own: the other frameworks, and the examples."""

import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import lacking

from dlconform._backends.discovery import load_backend
from dlconform._backends.environments import interpreter_for
from dlconform._backends.process import _link_packages

TESTS = Path(__file__).parent
EXAMPLES = {
    "1_zero_saliency.py": ("tensorflow", "zero-gradient", "not through softmax"),
    "2_lost_leaf.py": ("torch", "missing-gradient", "after being marked"),
    "3_unwritten_buffer.py": ("mxnet", "buffer-not-written", "1.999"),
    "4_multibox_loss.py": ("jax", "scaled", "0.6 times"),
    "5_two_copies.py": ("mxnet", "replicas-diverged", "one device's copy"),
    "6_last_tile.py": ("torch", "wrong-value", "at rows=1, width=33, the smallest that fails"),
    "7_weight_push.py": (
        "torch",
        "tie-broken",
        "new values of model.layers.1.post_attention_layernorm.weight do not",
        "model.layers.1.mlp.gate_proj.weight arrives wrong",
        "new values of model.layers.0.mlp.down_proj.weight do not",
        "also lm_head.weight",
    ),
}
# The framework that each file of cases runs on, and the packages that it needs besides.
CASES = {
    "jax": ["jax", "optax"],
    "mxnet": ["mxnet"],
    "tensorflow": ["tensorflow"],
    "torch": ["torch", "keras"],
    "transformers": ["torch", "transformers", "peft"],
    "flax": ["jax", "flax", "equinox", "keras"],
}
# The Makefile keeps Triton apart, since PyTorch's compiler would import it in every process.
TRITON = Path(sys.prefix) / "triton"


def run_with(name, folder, *arguments, needs=()):
    """Under the framework's interpreter, where dlconform and its entry points are linked in."""
    backend = load_backend(name)
    python, paths = interpreter_for(name, backend), [str(TESTS)]
    if python:
        _link_packages(folder, backend.adapter)
        (folder / "dlconform.dist-info").symlink_to(importlib.metadata.distribution("dlconform")._path.absolute())
        paths.append(str(folder))
    elif not importlib.util.find_spec(name):
        lacking(f"{name} is not installed")
    if "triton" in needs and TRITON.exists():
        paths.append(str(TRITON))
    elif missing := [package for package in needs if not importlib.util.find_spec(package)]:
        lacking(f"{missing[0]} is not installed")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}
    command = [python or sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", CASES)
def test_framework(name, tmp_path):
    framework, *needs = CASES[name]
    run_with(framework, tmp_path, TESTS / "own_cases" / f"with_{name}.py", "outcomes.json", needs=needs)
    outcomes = json.loads((tmp_path / "outcomes.json").read_text())
    assert outcomes
    assert not any(outcomes.values()), "\n".join(filter(None, outcomes.values()))


@pytest.mark.parametrize("script", EXAMPLES)
def test_example(script, tmp_path):
    name, diagnosis, *phrases = EXAMPLES[script]
    needs = ["triton"] * ("tile" in script) + ["transformers"] * ("push" in script)
    output = run_with(name, tmp_path, TESTS.parent / "examples" / script, needs=needs)
    assert f"{diagnosis} on {name}/" in output
    assert all(words in output for words in phrases)
    assert output.endswith("checks pass\n")
