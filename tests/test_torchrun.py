"""check_model under torchrun, on DDP, FSDP2 and DTensor models."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import backend

RANKS = 2
SOUND = [
    "ddp",
    "ddp under autocast",
    "ddp with a static graph",
    "ddp past its first step",
    "ddp with a loss",
    "fsdp",
    "fsdp without against",
    "fsdp in bfloat16",
    "fsdp in bfloat16 without against",
    "tensor parallel",
    "tensor parallel under autocast",
    "grouped and prefetched in bfloat16",
    "own statistics",
    "DTensors in and out",
]
FAULTY = {
    "root left out": ("ranks:d/d2.weight", "replicas-diverged", "not averaged over the ranks"),
    "written on one rank": ("replicas:module.2.bias", "replicas-diverged", "replica 1 of module.2.bias"),
    "summed": ("d/d0.weight", "scaled", f"{RANKS} times what it should be"),
    "wrong backward": ("backward:3", "scaled", "ScaledBackward"),
    "ddp with a slight fault": ("backward:module.3", "scaled", "ScaledBackward"),
    "ddp with a fault under autocast": ("backward:module.3", "scaled", "ScaledBackward"),
    "fsdp with a fault in bfloat16": ("backward:3", "scaled", "ScaledBackward"),
    "wrongly divided in bfloat16": ("d/d0.weight", "scaled", "copy of the model in float64"),
    "local output": ("ranks:output", "replicas-diverged", "returns its own shard"),
}


@pytest.fixture(scope="module")
def by_rank(tmp_path_factory):
    backend("torch")
    folder, script = tmp_path_factory.mktemp("torchrun"), Path(__file__).with_name("own_cases") / "with_torchrun.py"
    torchrun = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={RANKS}"]
    environment = {
        **os.environ,
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    command = [sys.executable, "-m", *torchrun, script, folder]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr[:5000]
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(RANKS)]


def test_every_rank_gives_the_same_results(by_rank):
    assert all(each["verdicts"] == by_rank[0]["verdicts"] for each in by_rank)


def test_weights_buffers_and_gradients_are_left_as_they_were(by_rank):
    assert [each["changed"] for each in by_rank] == [[]] * RANKS


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_model_passes(by_rank, name):
    outcomes = {variant.replace("module.", ""): outcome for variant, outcome, *_ in by_rank[0]["verdicts"][name]}
    assert set(outcomes.values()) == {"pass"}, by_rank[0]["verdicts"][name]
    assert {"ranks", "write", "d/d0.weight", "d/d2.bias", "d/dinput"} <= outcomes.keys()


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_named(by_rank, name):
    variant, diagnosis, words = FAULTY[name]
    failed = {each[0]: each[2:] for each in by_rank[0]["verdicts"][name] if each[1] == "fail"}
    assert failed[variant][0] == diagnosis
    assert words in failed[variant][1]


@pytest.mark.parametrize("name", ["ddp", "fsdp", "written on one rank", "fsdp in bfloat16", "ddp under autocast"])
def test_every_result_has_the_dtype_that_the_model_computes_in(by_rank, name):
    results = by_rank[0]["verdicts"][name]
    assert any(variant.startswith("replicas:") for variant, *_ in results)
    assert {dtype for *_, dtype in results} == {"bfloat16" if "bfloat16" in name or "autocast" in name else "float32"}


def test_an_error_on_one_rank_is_raised_on_all(by_rank):
    assert f"on rank {RANKS - 1}, AssertionError: no luck" in by_rank[0]["verdicts"]["one rank raises"]
