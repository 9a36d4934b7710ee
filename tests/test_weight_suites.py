"""Faults in a real adapter's weights, names and memory are caught, and named."""

import re

import pytest
from planting import run_planted

# Each fault is planted where only one check meets it, so that one process serves them all.
SOURCE = """
class TwoCopies(Wrapper):
    '''A host copy, which reads show, and a clone. Writes to some layers never reach the clone.'''

    def write(self, params, route):
        self.real.write(params, route)
        self.clone.write({name: x for name, x in params.items() if not name.startswith("conv3_2")}, route)

    def run(self, call):
        return self.clone.run(call)


class Drifting(Wrapper):
    '''Two replicas, of which the second steps with another rate.'''

    def read(self):
        return self.real.read() + self.second.read()

    def run_replicas(self, call):
        return [self.real.run(call), self.second.run(call)]

    def write(self, params, route):
        self.real.write(params, route)
        self.second.write(params, route)  # which a local route must not do

    def step(self, call, optimizer):
        self.real.step(call, optimizer)
        self.second.step(call, replace(optimizer, rate=optimizer.rate * 1.01))


class Untying(Wrapper):
    '''Loading gives the last layer a weight of its own.'''

    def load(self, folder):
        self.real.load(folder)
        layer = self.real.model.graph_layers["fc3"]
        layer.fc2_w = type(layer.fc2_w)(layer.fc2_w.detach().clone())


class Named(Wrapper):
    def run(self, call):
        run = self.real.run(call)
        if self.graph.label("fc1_w") == self.graph.label("fc1") == "wfx1":
            run.gradients["fc1_w"][...] = call.prefill
        if self.graph.label("fc2") == self.graph.label("fc3").lower():
            run.gradients["fc3_b"] += run.gradients["fc2_b"]
        return run


class Leaking(Wrapper):
    '''A workspace outlives its layer. The pool that runs take theirs from is only a cache.'''

    def run(self, call):
        POOL.append(np.ones(2**18))
        return self.real.run(call)

    def close(self):
        KEPT.append(np.ones(2**18))


class Forgetful(Wrapper):
    '''After a save, writes are lost. Its layers without parameters crash.'''

    saved = False

    def save(self, folder):
        self.real.save(folder)
        self.saved = True

    def write(self, params, route):
        if not self.saved:
            self.real.write(params, route)

    def layer_params(self, node):
        return self.real.layer_params(node) or os.kill(os.getpid(), signal.SIGSEGV)


KEPT, POOL = [], []


class Planted(Real):
    def targets(self):
        eager = super().targets()[0]
        plain = replace(eager, capabilities=tuple(each for each in eager.capabilities if each != Capability.MOVE))
        routes = (Route("copy_", Reach.ALL, "here"), Route("data.copy_", Reach.LOCAL, "here"))
        capabilities = (Capability.WEIGHTS, Capability.STEP, Capability.REPLICAS)
        return [plain, replace(plain, mode="pair", capabilities=capabilities, routes=routes)]

    def open(self, graph, params, target):
        build = lambda: Real.open(self, graph, params, Real.targets(self)[0])
        kind = (
            Drifting if target.mode == "pair"
            else TwoCopies if "MaxPool" in graph.ops
            else Named if graph.labels
            else Leaking if graph.shapes["fc2_w"][0] > 100
            else Untying if "fc3_w" not in params
            else Forgetful
        )
        executor = kind(build(), graph, params, target)
        executor.clone = executor.second = build() if kind in (Drifting, TwoCopies) else None
        return executor

    def memory(self, target):
        return Memory(in_use=0, cached=sum(block.nbytes for block in POOL))
"""
NAMED = {
    "weight_sync/two_copies:*@*/eager": ("stale-weights", r"first bad layer is conv3_2 \(Conv\).*an earlier conv3_2_w"),
    "weight_sync/replicated_steps:sgd/*": (
        "replicas-diverged",
        r"after \[sgd step\], on replica 1 .*replica 0 is right",
    ),
    "weight_sync/write_after_run:data.copy_/*@*/pair": ("wrong-value", "declared to be local has reached it"),
    "weight_sync/tied_weights:reload/*@*/eager": ("tie-broken", "first bad layer is fc3 .*while fc2, which shares it"),
    "weight_sync/random_sequence:1/*@*/eager": ("stale-weights", r"^after \[save; write [^;]*\],(.|\n)* to 2,"),
    "weight_sync/layer_parameters/*@*/eager": ("crash", "SIGSEGV"),
    "naming/weight_named_as_its_layer:wfx1/*@*/eager": ("buffer-not-written", r"d/dfc1_w.* is 1\.999"),
    "naming/renamed:letter-case/*": ("name-dependent", "fc3 named 'FC'.*d/dfc3_b"),
    "resources/release/*@*/eager": ("leak", r"grows by 2\.\d MiB"),
}
SOUND = [
    "weight_sync/write_after_run:copy_/*",
    "weight_sync/tied_weights:as-built/*@*/eager",
    "weight_sync/copies_or_views/*@*/eager",
    "naming/weight_named_as_its_layer:wfx12/*",
    "naming/renamed:dots/*",
    "resources/reuse/*@*/eager",
]


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    cases = [f"--case={pattern}" for pattern in [*NAMED, *SOUND]]
    return run_planted(tmp_path_factory.mktemp("weights"), SOURCE, "--no-retry", *cases)


@pytest.mark.parametrize("pattern", NAMED)
def test_a_fault_is_named(outcome, pattern):
    (result,), (diagnosis, message) = outcome.matching(pattern), NAMED[pattern]
    assert (result["diagnosis"], result["known"]) == (diagnosis, None), result["message"]
    assert re.search(message, result["message"]), result["message"]


@pytest.mark.parametrize("pattern", SOUND)
def test_what_is_sound_passes(outcome, pattern):
    assert {(result["outcome"], result["message"]) for result in outcome.matching(pattern)} == {("pass", "")}


def test_only_the_stale_layer_is_marked_in_the_evidence(outcome):
    (result,) = outcome.matching("weight_sync/two_copies:*")
    assert [layer["name"] for layer in result["evidence"]["layers"] if float(layer["error"]) > 1] == ["conv3_2"]


def test_what_is_no_fault_is_noted(outcome):
    notes = {topic: text for result in outcome.where(outcome="pass") for topic, text in result["notes"].items()}
    assert notes["reads"] == "views, which show a later write"
    assert notes["names"].startswith("refused: conv named 'a.conv'")
    assert re.fullmatch(r"0 bytes in use, [\d.]+ MiB cached", notes["allocator"])
