"""Each MXNet target's proof passes on an honest run, and fails when the run falls back."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support import lacking

import dlconform
import dlconform.adapters
from dlconform._backends.environments import interpreter_for
from dlconform.adapters.mxnet import BACKEND

SCRIPT = """
import json
from unittest import mock

import mxnet as mx
import numpy as np

from dlconform.adapter import Call, FellBack, Graph, Node
from dlconform.adapters.mxnet.adapter import MXNetAdapter

adapter = MXNetAdapter()
targets = {f"{target.device}/{target.mode}": target for target in adapter.targets()}
graph = Graph((Node("scale", "Mul", ("x", "w"), ("y",)),), ("x",), ("y",), params=("w",))
values = np.array([2, 3], np.float32)
hybridize = mx.gluon.HybridBlock.hybridize

def verdict(target, multiply=lambda x, w: x * w):
    adapter.operators = {"Mul": multiply}
    try:
        run = adapter.open(graph, {"w": values}, targets[target]).run(Call({"x": values}, {"y": values}, ("w",)))
    except FellBack as error:
        return str(error)
    except mx.MXNetError:
        return "raised"
    np.testing.assert_array_equal(run.gradients["w"], [4, 9])
    return "ran"

def fail_in_the_engine(x, w):
    mx.nd.random.normal(0, -1, (2,))
    return x * w

verdicts = {"late error": verdict("cpu/eager", fail_in_the_engine)}
verdicts.update({name: verdict(name) for name in targets})
verdicts["computed elsewhere"] = verdict("cpu:1/eager", lambda x, w: (x * w).as_in_context(mx.cpu(0)))
with mock.patch.object(mx.gluon.HybridBlock, "hybridize", lambda block, *_, **flags: None):
    verdicts["not hybridized"] = verdict("cpu/hybrid")
with mock.patch.object(mx.gluon.HybridBlock, "hybridize", lambda block, *_, **flags: hybridize(block, inline_limit=0)):
    verdicts["not static"] = verdict("cpu/static")
print(json.dumps(verdicts))
"""


@pytest.mark.parametrize(("switch", "no_mkldnn"), [("0", "ran"), ("1", "MKLDNN kernels are still in use")])
def test_proofs_tell_honest_runs_from_fall_backs(tmp_path, switch, no_mkldnn):
    python = interpreter_for("mxnet", BACKEND)
    if python is None:
        lacking(f"MXNet is not installed: {BACKEND.cure}")
    package = tmp_path / "dlconform"
    package.mkdir()
    for source in [*Path(dlconform.__file__).parent.iterdir(), Path(dlconform.adapters.__file__).parent]:
        (package / source.name).symlink_to(source)
    environment = {**os.environ, "MXNET_MKLDNN_ENABLED": switch, "CUDA_VISIBLE_DEVICES": ""}

    child = subprocess.run([python, "-B", "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert child.returncode == 0, child.stderr
    assert json.loads(child.stdout) == {
        "late error": "raised",
        **dict.fromkeys(["cpu/eager", "cpu/hybrid", "cpu/static", "cpu/symbol", "cpu:1/eager", "cpu/contexts"], "ran"),
        "cpu/no-mkldnn": no_mkldnn,
        "computed elsewhere": "y is on cpu(0), not on cpu(1)",
        "not hybridized": "the hybridized block ran operator by operator",
        "not static": "the block was hybridized without static_alloc=True",
    }
