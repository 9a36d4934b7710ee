"""Faults in sharded operators, collectives and sharded training are caught, and a rank that dies costs one check."""

import re

import pytest
from planting import run_planted

from dlconform import fixtures
from dlconform._cases.sharding import sharded_cases
from dlconform._oracle.registry import SUBJECTS

# Each fault is planted where only one check meets it, so that one group of ranks serves them all.
SOURCE = """
class Faulty(Wrapper):
    setup, late, warm = Setup(), None, False

    def run(self, call):
        self.warm = not call.cotangents
        if self.graph.ops == ("Sin",):
            os.kill(self.real._ranks.children[2].pid, signal.SIGKILL)
        run = self.real.run(call)
        if self.graph.ops == ("Softmax",) and call.shards == {"x": 1}:
            run.gradients["x"][:, -1] = 0  # the last shard's
        return run

    def run_replicas(self, call):
        runs = self.real.run_replicas(call)
        if self.graph.ops == ("Cos",):
            runs[2].outputs["cos_out"] *= 3
        return runs

    def collective(self, kind, call):
        runs = self.real.collective(kind, call)
        return runs[::-1] if kind == "reduce-scatter" else runs

    def rebuild(self, setup):
        self.setup = setup
        self.real.rebuild(setup)

    def start_save(self, folder):
        self.late = folder

    def load(self, folder):
        if self.late:
            self.real.save(self.late)
        before = self.real.read()[0]
        self.real.load(folder)
        if self.warm or (self.setup.ranks and self.setup.deferred):
            self.real.write({"fc1_b": before["fc1_b"]}, "copy_")

    def step(self, call, optimizer):
        self.real.step(call, optimizer)
        if self.setup.arithmetic:
            cut = {name: (x.view(np.uint32) & 0xFFFF0000).view(np.float32) for name, x in self.real.read()[0].items()}
            self.real.write(cut, "copy_")

    def backward(self, call, sync):
        # What one rank uses is not divided by the number of ranks, and what is not synced is lost.
        cotangents = {name: x if x[-1].any() else 3 * x for name, x in call.cotangents.items()}
        if sync:
            self.real.backward(replace(call, cotangents=cotangents), sync)

    def clip(self, limit):
        return [norm / 3**0.5 for norm in self.real.clip(limit)]
"""
NAMED = {
    "*/sharded_inputs/Softmax*/sharded:x:1@*": ("zero-gradient", r"d/dx\[\d,2,"),
    "*/sharded_inputs/Cos(*/sharded:x:0@*": ("scaled", r"^on rank 2, output(.|\n)*Rank 0 is right"),
    "*/sharded_inputs/Sin(*/sharded:x:0@*": ("raised", "rank 2 died of SIGKILL"),
    "*/collective:reduce-scatter/*/sharded:x:0@*": ("wrong-value", "output"),
    "*/asynchronous_save/*/fsdp": ("stale-weights", r"start to save; adam step; .*; load\]"),
    "*/warm_reload/*/fsdp": ("stale-weights", r"run; load\].*earlier fc1_b"),
    "*/other_world_size:deferred/*/fsdp": ("stale-weights", r"set up on 2 rank.*load\].*earlier fc1_b"),
    "*/master_weights/*/fsdp": ("wrong-value", "sgd step.*the change of"),
    "*/accumulation:sync-last/*/fsdp": ("wrong-value", "backward on 7 rows without a sync.*the change of"),
    "*/clipped_norm/*/fsdp": ("wrong-value", "the norm is"),
    "*/partly_used/*/fsdp": ("wrong-value", "the change of"),
}
SOUND = [
    "*/sharded_inputs/Softmax*/sharded:x:0@*",
    "*/sharded_inputs/Softmax*/halved:x:0@*",
    "*/collective:all-gather/*/sharded:x:0@*",
    "*/other_world_size:as-built/*/fsdp",
    "*/accumulation:sync-each/*/fsdp",
]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    cases = [f"--case={pattern}" for pattern in [*NAMED, *SOUND]]
    options = [
        "--target=planted/cpu/fsdp,planted/cpu/dtensor",
        "--profile=full",
        "--op=Softmax,Cos,Sin,Identity,TinyNet",
        "--no-retry",
        *cases,
    ]
    return run_planted(tmp_path_factory.mktemp("sharded"), SOURCE, *options)


@pytest.mark.parametrize("pattern", NAMED)
def test_a_fault_is_named(outcome, pattern):
    result, (diagnosis, message) = outcome.matching(pattern)[0], NAMED[pattern]
    assert (result["diagnosis"], result["known"]) == (diagnosis, None), result["message"]
    assert re.search(message, result["message"]), result["message"]
    assert result["script"]


@pytest.mark.parametrize("pattern", SOUND)
def test_what_is_sound_passes(outcome, pattern):
    assert {(result["outcome"], result["message"]) for result in outcome.matching(pattern)} == {("pass", "")}


def test_each_axis_of_each_input_is_split_in_turn():
    fixtures.load()
    cases = [case for case in sharded_cases(SUBJECTS["MatMul"]) if not case.variant.options]
    cases = [case for case in cases if case.sample is cases[0].sample]
    leaves = cases[0].blueprint.leaves
    wanted = [{name: axis} for name, leaf in leaves.items() for axis in range(len(leaf.shape))]
    assert [case.variant.shards for case in cases if len(case.variant.shards) == 1] == wanted


def test_each_set_of_optional_inputs_gets_even_shards():
    fixtures.load()
    cases = [case for case in sharded_cases(SUBJECTS["NegativeLogLikelihoodLoss"]) if case.variant.options]
    assert {"weights" in case.blueprint.leaves for case in cases} == {False, True}
    assert all(case.blueprint.leaves["x"].shape[0] % case.concrete(0).call.ranks == 0 for case in cases)
