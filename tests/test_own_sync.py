"""check_sync on PyTorch. tests/own_cases has the other frameworks."""

import copy
import json
import warnings

import numpy as np
import pytest
from own_support import failures, named, quietly

from dlconform import check_sync

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def mlp():
    return nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8), nn.Tanh(), nn.Dropout(), nn.Linear(8, 8), nn.Linear(8, 3))


def pushing(source, x, change=lambda state: state, dtype=torch.float32):
    """The arguments of check_sync for a copy that gets `change(state_dict)`."""
    replica = copy.deepcopy(source).to(dtype)

    def sync():
        replica.load_state_dict(change(dict(source.state_dict())), strict=False)

    return source, lambda x: replica(x.to(dtype) if x.is_floating_point() else x).float(), sync, x


def without(*names):
    return lambda state: {name: each for name, each in state.items() if name not in names}


def changing(name, change):
    return lambda state: state | {name: change(state[name])}


def in_int8(state):
    steps = {name: each.abs().max().clamp(min=1e-9) / 127 for name, each in state.items()}
    return {name: (each / steps[name]).round() * steps[name] for name, each in state.items()}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_a_right_push_passes_for_each_tensor(dtype):
    source = mlp()
    results = quietly(check_sync, *pushing(source, torch.randn(4, 6), dtype=dtype))
    assert {f"arrives:{name}" for name in source.state_dict()} <= set(results)


def test_a_quantized_replica_passes_and_its_stale_tensor_is_named():
    quietly(check_sync, *pushing(mlp(), torch.randn(4, 6), in_int8))
    skipping = pushing(mlp(), torch.randn(4, 6), lambda state: without("1.bias")(in_int8(state)))
    assert named(check_sync, *skipping) == {"1.bias": "not-pushed"}


def test_one_stale_bias_among_hundreds_in_bfloat16():
    class Deep(nn.Module):
        def __init__(self):
            super().__init__()
            self.blocks = nn.ModuleList(nn.LayerNorm(8) for _ in range(100))

        def forward(self, x):
            for block in self.blocks:
                x = x + block(x) / 8
            return x

    arguments = pushing(Deep(), torch.randn(4, 8), without("blocks.31.bias"), torch.bfloat16)
    assert named(check_sync, *arguments) == {"blocks.31.bias": "not-pushed"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("change", "names"),
    [
        (changing("4.weight", torch.t), {"4.weight"}),
        (changing("4.weight", lambda w: w.roll(4, 0)), {"4.weight"}),
        (changing("4.bias", lambda b: 2 * b), {"4.bias"}),
        (lambda state: state | {"0.bias": state["4.bias"], "4.bias": state["0.bias"]}, {"0.bias", "4.bias"}),
    ],
    ids=["transposed", "reordered", "scaled", "swapped"],
)
def test_a_tensor_that_arrives_wrong(change, names, dtype):
    assert set(named(check_sync, *pushing(mlp(), torch.randn(16, 6), change, dtype))) == names


def test_a_stale_column_of_little_weight_in_bfloat16():
    source = nn.Sequential(nn.Linear(512, 4))
    first = source[0].weight.detach().clone()
    x = torch.cat([torch.randn(4, 511), torch.full((4, 1), 0.2)], 1)
    stale = changing("0.weight", lambda w: torch.cat([w[:, :-1], first[:, -1:]], 1))
    found = failures(check_sync, *pushing(source, x, stale, torch.bfloat16))
    assert "0.weight[:, 511] do not reach" in found["arrives:0.weight"].message


def test_half_a_tensor():
    source = mlp()
    first = source[4].weight.detach().clone()
    arguments = pushing(source, torch.randn(4, 6), changing("4.weight", lambda w: torch.cat([w[:4], first[4:]])))
    assert named(check_sync, *arguments) == {"4.weight": "partly"}


@pytest.mark.parametrize(
    ("fault", "names"), [(None, None), ("mean", {"1.running_mean"}), ("eps", {"1.running_var"})], ids=str
)
def test_batch_norm_folded_into_a_convolution(fault, names):
    source, folded = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4, eps=1e-2)), nn.Conv2d(2, 4, 3)
    conv, norm = source
    x = torch.randn(2, 2, 5, 5)
    source(x)

    def sync():
        scale = norm.weight / (norm.running_var + norm.eps * (fault != "eps")).sqrt()
        bias = (conv.bias - norm.running_mean * (fault != "mean")) * scale + norm.bias
        folded.load_state_dict({"weight": conv.weight * scale.view(-1, 1, 1, 1), "bias": bias})

    if fault:
        assert names <= set(named(check_sync, source, folded, sync, x))
    else:
        quietly(check_sync, source, folded, sync, x)


class Lora(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Linear(6, 5).requires_grad_(False)
        self.a, self.b = nn.Parameter(torch.randn(2, 6)), nn.Parameter(torch.zeros(5, 2))

    def forward(self, x):
        return self.base(x) + 2 * x @ self.a.T @ self.b.T


def test_a_merged_adapter():
    source, x = Lora(), torch.randn(4, 6)
    merged = copy.deepcopy(source.base)

    def merge(scale):
        merged.load_state_dict({"weight": source.base.weight + scale * source.b @ source.a, "bias": source.base.bias})

    def merge_and_take_out():
        source.base.weight.data += 2 * source.b.data @ source.a.data
        merged.load_state_dict(source.base.state_dict())
        source.base.weight.data -= 2 * source.b.data @ source.a.data

    def add():
        merged.weight.data += 2 * source.b.data @ source.a.data

    quietly(check_sync, source, merged, lambda: merge(2), x)
    quietly(check_sync, source, merged, merge_and_take_out, x)
    assert named(check_sync, source, merged, lambda: merge(1), x) == {"b": "partly"}
    assert failures(check_sync, source, merged, add, x)["again"].notes["cause"] == "accumulates"


def test_a_push_of_adapters_alone_needs_ignore():
    arguments = pushing(Lora(), torch.randn(4, 6), without("base.weight", "base.bias"))
    assert named(check_sync, *arguments) == {"base.weight": "untrained", "base.bias": "untrained"}
    quietly(check_sync, *arguments, ignore="base.*")


def test_a_client_that_answers_in_json_and_its_cache():
    source, server, answers = mlp(), mlp().eval(), {}

    def client(x):
        request = json.dumps(x.tolist())
        answers.setdefault(request, json.dumps({"y": server(x).double().round(decimals=4).tolist(), "id": "a"}))
        return json.loads(answers[request])

    def sync():
        server.load_state_dict(source.state_dict())

    x = torch.randn(4, 6)
    quietly(check_sync, source, client, lambda: (sync(), answers.clear()), x)
    assert set(named(check_sync, source, client, sync, x)) == set(source.state_dict())


@pytest.mark.parametrize("works", [lambda n: n <= 3, lambda n: n % 2], ids=["at first", "every other time"])
def test_a_push_that_does_not_always_work(works):
    source, replica, push, x = pushing(mlp(), torch.randn(4, 6))
    calls = []

    def sync():
        calls.append(1)
        if works(len(calls)):
            push()

    assert "stale-weights" in {each.diagnosis for each in failures(check_sync, source, replica, sync, x).values()}


def test_a_first_push_that_alone_is_wrong():
    source, replica, calls = mlp(), mlp(), []

    def sync():
        replica.load_state_dict(without(*["4.bias"] * (not calls))(source.state_dict()), strict=False)
        calls.append(1)

    assert set(failures(check_sync, source, replica, sync, torch.randn(4, 6))) == {"first-push"}


@torch.no_grad()
def test_sync_runs_in_the_callers_mode():
    source, replica = nn.Linear(6, 3, bias=False), nn.Linear(6, 3, bias=False)
    quietly(check_sync, source, replica, lambda: replica.weight.copy_(source.weight), torch.randn(4, 6))


def test_a_tensor_that_is_one_push_behind():
    source = mlp()
    queue = [source[4].weight.detach().clone()]

    def late(weight):
        queue.append(weight.clone())
        return queue.pop(0)

    arguments = pushing(source, torch.randn(4, 6), changing("4.weight", late))
    assert failures(check_sync, *arguments)["again"].notes["cause"] == "late"
    assert named(check_sync, *arguments) == {"4.weight": "not-pushed"}


def test_a_fused_copy_that_is_refreshed_only_when_its_first_part_changes():
    source, replica, versions = mlp(), mlp(), {}

    def sync():
        is_new = versions.get("weight") != source[0].weight._version
        versions["weight"] = source[0].weight._version
        replica.load_state_dict(without(*["0.bias"] * (not is_new))(source.state_dict()), strict=False)

    assert named(check_sync, source, replica, sync, torch.randn(4, 6)) == {"0.bias": "not-pushed"}


def language_model(tied=False):
    model = nn.Sequential(nn.Embedding(40, 8), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 40, bias=False))
    if tied:
        model[3].weight = model[0].weight
    return model


@pytest.mark.parametrize("skipped", ["0.weight", "3.weight"])
def test_a_broken_tie_in_a_replica_that_started_with_other_weights(skipped):
    source, replica = language_model(tied=True), language_model()

    def sync():
        replica.load_state_dict(without(skipped)(source.state_dict()), strict=False)

    assert named(check_sync, source, replica, sync, torch.tensor([[3, 9, 4]])) == {"0.weight": "broken-tie"}


def test_rows_that_the_tokens_do_not_reach_are_reached_with_others():
    source, tokens = language_model(), torch.tensor([[3, 9, 4]])
    first = source[0].weight.detach().clone()
    quietly(check_sync, *pushing(source, tokens, dtype=torch.bfloat16))
    skipping = changing("0.weight", lambda w: torch.cat([w[:17], first[17:18], w[18:]]))
    assert named(check_sync, *pushing(source, tokens, skipping, torch.bfloat16)) == {"0.weight": "rows"}


def test_what_was_not_seen_is_void():
    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.stack, self.spare = nn.Parameter(torch.randn(4, 6, 6)), nn.Linear(6, 6, bias=False)
            self.register_buffer("mask", torch.ones(6, 6).tril())
            self.register_buffer("table", torch.randn(6), persistent=False)

        def forward(self, x):
            return x @ (self.stack[0] + self.stack[2] * self.mask) + self.table

    with pytest.warns(UserWarning, match=r"2 of the 4 rows of stack were not seen \(1, 3\)|spare"):
        results = check_sync(*pushing(Experts(), torch.randn(4, 6)))
    void = {each.variant: each.message for each in results if each.outcome == "void"}
    assert set(void) == {"arrives:spare.weight", "rows:stack"}
    assert "(1, 3)" in void["rows:stack"]


def test_one_stale_expert_in_a_stack():
    class Experts(nn.Module):
        def __init__(self):
            super().__init__()
            self.router, self.stack = nn.Linear(6, 8, bias=False), nn.Parameter(torch.randn(8, 6, 6) / 8)

        def forward(self, x):
            share, chosen = self.router(x).softmax(-1).max(-1)
            return x + share[:, None] * (self.stack[chosen] @ x[..., None])[..., 0]

    source, x = Experts(), torch.randn(48, 6)
    first = source.stack.detach().clone()
    quietly(check_sync, *pushing(source, x, dtype=torch.bfloat16))
    skipping = changing("stack", lambda w: torch.cat([w[:5], first[5:6], w[6:]]))
    assert (
        "stack[5] do not"
        in failures(check_sync, *pushing(source, x, skipping, torch.bfloat16))["arrives:stack"].message
    )


def test_a_replica_that_shares_the_sources_memory_is_void():
    source, replica = mlp(), mlp()
    with pytest.warns(UserWarning, match="share memory"):
        check_sync(source, replica, lambda: replica.load_state_dict(source.state_dict(), assign=True), torch.ones(2, 6))


def test_a_sync_that_rounds_the_source():
    source, replica = mlp(), mlp()
    before = copy.deepcopy(source.state_dict())

    def sync():
        replica.load_state_dict(source.bfloat16().state_dict())
        source.float()

    assert set(named(check_sync, source, replica, sync, torch.randn(4, 6)).values()) == {"writes-source"}
    torch.testing.assert_close(source.state_dict(), before, rtol=0, atol=0)


def test_other_arithmetic_fails_unless_it_is_allowed():
    source, x = nn.Sequential(nn.Linear(6, 8), nn.GELU()), torch.randn(9, 6)
    replica = nn.Sequential(nn.Linear(6, 8), nn.GELU("tanh"))
    arguments = source, replica, lambda: replica.load_state_dict(source.state_dict()), x
    assert "first-push" in failures(check_sync, *arguments)
    quietly(check_sync, *arguments, rtol=1e-3)


def test_a_trainer_that_holds_both_models():
    class Agent:
        online, target = None, None

        def act(self, x):
            return {"q": self.online(x)}

        def update(self):
            self.target.load_state_dict(without("5.bias")(self.online.state_dict()), strict=False)

    agent = Agent()
    agent.online, agent.target = mlp(), mlp()
    assert named(check_sync, agent.act, agent.target, agent.update, torch.randn(4, 6)) == {"5.bias": "not-pushed"}


@pytest.mark.parametrize("error", [None, RuntimeError, KeyboardInterrupt])
def test_everything_is_left_as_it_was(error):
    source = nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6), nn.Dropout().eval())
    replica, x, calls = copy.deepcopy(source), torch.randn(4, 6), []
    loss = source(x).square().sum()
    before, state = copy.deepcopy((source.state_dict(), x)), (torch.get_rng_state(), np.random.get_state()[1].copy())

    def sync():
        calls.append(1)
        if error and len(calls) == 9:
            raise error
        replica.load_state_dict(source.state_dict())

    with warnings.catch_warnings():
        try:
            check_sync(source, replica, sync, x)
        except (AssertionError, KeyboardInterrupt) as raised:
            assert isinstance(raised, KeyboardInterrupt) or "sync raised RuntimeError" in str(raised)
        else:
            assert error is None
    for model in (source, replica):
        torch.testing.assert_close((model.state_dict(), x), before, rtol=0, atol=0)
        assert [each.training for each in model.modules()] == [True, True, True, False]
    torch.testing.assert_close((torch.get_rng_state(), np.random.get_state()[1]), state)
    loss.backward()


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({0: "model"}, TypeError, "source must be a model.*but is a str"),
        ({0: lambda x: x}, TypeError, "holds its weights"),
        ({0: nn.Tanh()}, ValueError, "no weights"),
        ({0: nn.LazyLinear(3)}, ValueError, "no values yet"),
        ({1: lambda x: x}, ValueError, r"source returns output \(4, 3\), and replica output \(4, 6\)"),
        ({1: lambda x: x.argmax(1)}, ValueError, "replica must return floating-point"),
        ({1: lambda x: torch.rand(4, 3)}, ValueError, "other outputs on each call"),
        ({2: None}, TypeError, "sync must be callable"),
        ({2: lambda source, replica: None}, TypeError, r"sync is called as sync\(\)"),
        ({2: lambda: 1 / 0}, ValueError, "sync raised: ZeroDivisionError"),
        ({3: torch.ones(4, 5)}, ValueError, "source raised on the example inputs"),
        ({"ignore": "wieght"}, ValueError, "matches none of: 0.weight"),
        ({"ignore": "*"}, ValueError, "no tensor"),
        ({"rtol": -1}, ValueError, "rtol"),
    ],
)
def test_bad_arguments(change, error, words):
    arguments = dict(enumerate(pushing(mlp(), torch.randn(4, 6)))) | change
    positional = [arguments.pop(at) for at in range(4)]
    with pytest.raises(error, match=words):
        check_sync(*positional, **arguments)
