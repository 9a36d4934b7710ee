"""PyTorch's targets notice a switch that did nothing, and survive a rank that fails.

The scenarios run in one subprocess (this file as a script), since the pytest process imports no framework.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from unittest import mock

import numpy as np
import psutil
import pytest
from support import lacking

from dlconform.adapter import Call, Graph, Node

IMAGES = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4)
RELU = Graph((Node("relu", "Relu", ("x",), ("y",)),), ("x",), ("y",))
WEIGHTED_RELU = replace(RELU, inputs=(), params=("x",))
BACKWARD = Call({}, {"y": IMAGES}, ("x",))


def outcome(action):
    try:
        action()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "ran"


def fallback_outcomes(adapter, targets):
    import torch

    def run(target, sabotage=contextlib.nullcontext):
        with contextlib.closing(adapter.open(RELU, {}, target)) as executor, sabotage():
            return outcome(lambda: executor.run(Call({"x": IMAGES})))

    def ignored(owner, name, stand_in):
        return lambda: mock.patch.object(owner, name, stand_in)

    stay_as_is = ignored(torch.Tensor, "to", lambda tensor, *_, **__: tensor)
    sabotages = {
        "lazy/eager": stay_as_is,
        "cpu/channels-last": stay_as_is,
        "cpu/no-onednn": ignored(torch.backends, "mkldnn", mock.Mock()),
        "cpu/autocast": ignored(torch, "autocast", lambda *_: contextlib.nullcontext()),
    }
    outcomes = {f"honest {name}": run(targets[name]) for name in sabotages if name in targets}
    outcomes.update({name: run(targets[name], sabotage) for name, sabotage in sabotages.items() if name in targets})
    outcomes["cpu/inductor"] = run(targets["cpu/inductor"], lambda: torch.compiler.set_stance("force_eager"))
    outcomes["tf32"] = run(replace(targets["cpu/eager"], mode="tf32", arithmetic="tf32"))
    if torch.backends.cpu.get_cpu_capability() != "DEFAULT":
        outcomes["cpu/scalar"] = run(targets["cpu/scalar"])  # in a process without the target's environment
    return outcomes


def lazy_outcomes(adapter, targets):
    def run(target, graph, call):
        with contextlib.closing(adapter.open(graph, {}, targets[target])) as executor:
            return outcome(lambda: executor.run(call))

    attrs = {"reduction": "mean", "ignore_index": None, "label_smoothing": 0.25}
    node = Node("loss", "SoftmaxCrossEntropyLoss", ("x", "labels", None), ("y",), attrs)
    inputs = {"x": np.ones((2, 3), np.float32), "labels": np.array([0, 2])}
    call = Call(inputs, {"y": np.ones((), np.float32)}, ("x",))
    return {
        "lazy fails": run("lazy/eager", Graph((node,), ("x", "labels"), ("y",)), call),
        "after lazy failed": outcome(sys.modules["torch._lazy"].mark_step),
    }


def rank_outcomes(adapter, target):
    def model():
        return adapter.open(WEIGHTED_RELU, {"x": IMAGES}, target)

    def second_rank():
        return adapter._launcher.ranks.children[1].pid

    first = model()
    child = second_rank()
    outcomes = {"both refuse": outcome(lambda: first.write({"x": IMAGES[0]}, "load_state_dict-on-every-rank"))}
    outcomes["after both refused"] = outcome(lambda: (first.run(BACKWARD), model().run(BACKWARD)))
    outcomes["child reused"] = second_rank() == child
    first._grace = 0.5
    with mock.patch("torch.distributed.all_reduce"):
        outcomes["cpu/ddp"] = outcome(lambda: first.run(BACKWARD))  # leaves the second rank in a collective
    outcomes["child ended"] = not psutil.pid_exists(child)

    second = model()
    outcomes["after the first failed"] = outcome(lambda: second.run(BACKWARD))
    executors = adapter._launcher.ranks.first.executors
    executors[-1], second._key, second._grace = executors[second._key], -1, 0.5  # unknown to the second rank
    outcomes["second fails"] = outcome(lambda: second.run(BACKWARD))

    third = model()
    third._grace = 0.5
    adapter._launcher.ranks.first.executors[third._key].group.processes.set_timeout(timedelta(seconds=1))
    os.kill(second_rank(), signal.SIGSTOP)
    outcomes["second hangs"] = outcome(lambda: third.run(BACKWARD))
    outcomes["after the second hung"] = outcome(lambda: model().run(BACKWARD))
    return outcomes


def placement_outcomes(adapter, targets):
    from torch.distributed.tensor import Replicate, distribute_tensor

    def replicate(tensor, mesh, placements, **options):
        return distribute_tensor(tensor, mesh, [Replicate()], **options)

    def run(target, graph, params, call, sabotage):
        with sabotage, mock.patch("dlconform.adapters.pytorch.replicas.GRACE_SECONDS", 0.5):
            return outcome(lambda: adapter.open(graph, params, targets[target]).run(call))

    split = Call({"x": IMAGES}, shards={"x": 3})
    unsplit = mock.patch("dlconform.adapters.pytorch.dtensors.distribute_tensor", replicate)
    unwrapped = mock.patch("dlconform.adapters.pytorch.sharded.fully_shard")
    return {
        "honest cpu/dtensor-2": run("cpu/dtensor-2", RELU, {}, split, contextlib.nullcontext()),
        "cpu/dtensor-2": run("cpu/dtensor-2", RELU, {}, split, unsplit),
        "cpu/fsdp-2": run("cpu/fsdp-2", WEIGHTED_RELU, {"x": IMAGES}, BACKWARD, unwrapped),
    }


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch-targets")
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "TORCHINDUCTOR_CACHE_DIR": str(folder)}
    finished = subprocess.run(
        [sys.executable, __file__], env=environment, cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("lazy/eager", "y is on cpu, not on lazy"),
        ("cpu/channels-last", "not channels-last"),
        ("cpu/no-onednn", "still sent to oneDNN"),
        ("cpu/autocast", "is torch.float32, not torch.bfloat16"),
        ("cpu/inductor", "ran the graph eagerly"),
        ("cpu/scalar", "not the scalar ones"),
        ("cpu/ddp", "1 of 2 ranks"),
        ("cpu/dtensor-2", "x is (Replicate(),) over 2 ranks, with a local shape of [1, 2, 3, 4], not (Shard(dim=3),)"),
        ("cpu/fsdp-2", "x is no DTensor"),
        ("tf32", "do not use TF32"),
    ],
)
def test_a_switch_that_did_nothing_is_a_fallback(outcomes, target, reason):
    if target not in outcomes:
        lacking(f"this machine cannot tell {target} from the plain target")
    assert outcomes[target].startswith("FellBack")
    assert reason in outcomes[target]


def test_a_switch_that_worked_is_no_fallback(outcomes):
    assert {seen for name, seen in outcomes.items() if name.startswith("honest")} == {"ran"}


def test_an_error_on_the_lazy_device_is_not_kept_for_the_next_case(outcomes):
    assert "expected scalar type Float but found Double" in outcomes["lazy fails"]
    assert outcomes["after lazy failed"] == "ran"


def test_ranks_outlive_an_error_that_both_raise(outcomes):
    assert "size mismatch" in outcomes["both refuse"]
    assert outcomes["after both refused"] == "ran"
    assert outcomes["child reused"]


def test_a_failure_on_one_rank_does_not_hang_the_other(outcomes):
    assert outcomes["child ended"]
    assert outcomes["after the first failed"] == "ran"
    assert "rank 1 raised KeyError" in outcomes["second fails"]


def test_a_hung_rank_costs_one_call(outcomes):
    assert "Timed out" in outcomes["second hangs"]
    assert outcomes["after the second hung"] == "ran"


if __name__ == "__main__":
    from dlconform.adapters.pytorch.adapter import TorchAdapter

    adapter = TorchAdapter()
    targets = {f"{target.device}/{target.mode}": target for target in adapter.targets()}
    found = {**fallback_outcomes(adapter, targets), **lazy_outcomes(adapter, targets)}
    found |= rank_outcomes(adapter, targets["cpu/ddp"])
    print(json.dumps({**found, **placement_outcomes(adapter, targets)}))
