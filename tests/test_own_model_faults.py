"""check_model on PyTorch: how small a fault it sees, whom it blames, and its options."""

import copy
import types

import pytest
from own_support import blamed, diagnoses, failures, passes
from own_torch import Net, around, function, layer, nn, one_device, torch, two_layers, with_gradient  # noqa: F401
from torch.utils.checkpoint import checkpoint

from dlconform import ConformanceError, check_model
from dlconform._inprocess import model_gradients, progress

pytestmark = pytest.mark.filterwarnings("ignore:.*void")


def causes(model, *inputs, **options):
    found = failures(check_model, model, *inputs, **options)
    return {variant: result.notes.get("cause") for variant, result in found.items()}


def float32_only(x):
    assert x.dtype == torch.float32
    return x


def noise(share):
    def change(gradient):
        draws = torch.randn(gradient.shape, generator=torch.Generator().manual_seed(1))
        return gradient + share * gradient.norm() / draws.norm() * draws

    return change


def test_hooks_are_in_force():
    model, x = around(nn.Identity()), torch.randn(4, 8)
    with model[3].weight.register_hook(torch.zeros_like):
        assert causes(model, x) == {"d/d3.weight": "detached"}
    with model[3].bias.register_post_accumulate_grad_hook(
        lambda parameter: setattr(parameter, "grad", 2 * parameter.grad)
    ):
        assert diagnoses(check_model, model, x)["d/d3.bias"] == "scaled"
    x.requires_grad_().register_hook(torch.neg)
    assert diagnoses(check_model, model, x) == {"d/dinput": "scaled"}


def test_inputs_are_marked_as_the_user_marked_them():
    model = two_layers(lambda net, x: net.b(checkpoint(net.a, x, use_reentrant=True)))
    assert causes(model, torch.randn(4, 3)) == {"d/da.weight": "checkpointed", "d/da.bias": "checkpointed"}
    passes(check_model, model, torch.randn(4, 3, requires_grad=True))

    def marks_it(net, x):
        x = x[:, None]
        x.requires_grad = True
        return net.b(net.a(x))

    assert passes(check_model, two_layers(marks_it), torch.randn(4, 3))["d/dinput"].outcome == "unsupported"


@pytest.mark.parametrize(
    "kernel", [torch.clone, float32_only, lambda x: x.detach().float().to(x.dtype) + x - x.detach()]
)
@pytest.mark.parametrize("activation", [nn.Tanh, nn.ReLU])
def test_the_stated_resolution_is_true_and_under_a_percent(kernel, activation):
    model, x = around(layer(kernel), activation), torch.randn(16, 8)
    resolution = float(passes(check_model, model, x)["d/d3.weight"].notes["resolution"])
    assert resolution < 0.01
    model[3].weight.register_hook(noise(resolution))
    assert failures(check_model, model, x)["d/d3.weight"].notes["module"] == "3"


def test_a_kernel_that_rounds_to_float32_unseen_is_no_fault():
    rounds = function(lambda x: torch.from_numpy(x.detach().numpy().astype("f")).to(x.dtype), lambda g, x: g)
    results = passes(check_model, around(layer(lambda x: x + rounds(x))), torch.randn(4, 8))
    assert "float32" in results["d/d0.weight"].notes["coverage"]


@pytest.mark.parametrize("where", ["2", "3"])
def test_modules_are_checked_alone_where_float32_blurs_the_whole(where):
    body = around(layer(float32_only), nn.ReLU)
    model, x = Net(lambda net, x: net.body(x).logsumexp(1).mean() + 100, body=body), torch.randn(64, 8)
    assert float(passes(check_model, model, x)["d/dbody.3.weight"].notes["resolution"]) > 0.1
    if where == "2":
        body[2] = layer(lambda x: with_gradient(noise(0.01))(float32_only(x)))
    else:
        body[3].weight.register_hook(noise(0.01))
    assert blamed(check_model, model, x) == {f"body.{where}"}


def test_a_view_of_a_weight_is_no_copy():
    model = two_layers(lambda net, x: net.b(x @ net.transposed + net.a.bias))
    model.transposed = model.a.weight.T
    passes(check_model, model, torch.randn(4, 3))


def test_a_zeroed_row_is_located():
    model = nn.Linear(128, 128, bias=False)
    model.weight.register_hook(lambda gradient: gradient.index_fill(0, torch.tensor(127), 0))
    [result] = failures(check_model, model, torch.randn(16, 128)).values()
    assert (result.diagnosis, result.evidence["worst"][0]) == ("zero-gradient", 127)


@pytest.mark.parametrize(
    "fault",
    [
        with_gradient(torch.neg),
        with_gradient(noise(0.01)),
        lambda x: x / x.norm(dim=-1, keepdim=True).detach(),
        lambda x: float32_only(with_gradient(lambda g: 1.02 * g)(x)),
        lambda x: checkpoint(with_gradient(torch.neg), x, use_reentrant=True),
    ],
)
def test_the_wrong_module_is_named_and_none_upstream(fault):
    [result] = failures(check_model, around(layer(fault)), torch.randn(4, 8)).values()
    assert (result.variant, result.notes["module"]) == ("backward:2", "2")


def test_two_wrong_modules_and_one_on_a_weak_path():
    model = around(layer(with_gradient(torch.neg)))
    model[4] = layer(with_gradient(lambda g: 2 * g))
    assert blamed(check_model, model, torch.randn(4, 8)) == {"2", "4"}
    weak = Net(lambda net, x: x + 1e-3 * net.branch(x), branch=layer(with_gradient(lambda g: 1.02 * g)))
    assert blamed(check_model, around(weak), torch.randn(4, 8)) == {"2.branch"}


def test_the_module_that_detaches_is_named():
    assert blamed(check_model, around(layer(torch.detach)), torch.randn(4, 8)) == {"2"}


def test_values_that_bypass_the_calls_blame_nobody():
    def stash(net, x):
        shared.value = x.sin()
        return x

    shared, model = types.SimpleNamespace(), around(layer(with_gradient(torch.neg)))
    model[1], model[4] = Net(stash), layer(lambda x: x * shared.value)
    assert blamed(check_model, model, torch.randn(4, 8)) == {"2"}


def test_faults_behind_zeros_and_ones():
    lora = function(lambda x, a, b: x @ a @ b, lambda g, x, a, b: (g @ (a @ b).T, -x.T @ g @ b.T, (x @ a).T @ g))
    a, b = nn.Parameter(torch.randn(8, 2)), nn.Parameter(torch.zeros(2, 8))
    assert diagnoses(check_model, Net(lambda net, x: lora(x, net.a, net.b), a=a, b=b), torch.randn(4, 8)) == {
        "d/da": "scaled"
    }
    forgets_its_weight = function(torch.mul, lambda g, x, w: (g, (g * x).sum(0)))
    scale = Net(lambda net, x: forgets_its_weight(x, net.weight), weight=nn.Parameter(torch.ones(16)))
    assert blamed(check_model, around(scale), torch.randn(4, 8)) == {"2"}


def test_a_fault_in_the_models_own_dtype_alone():
    model = around(layer(with_gradient(lambda g: g if g.dtype == torch.float64 else 1.01 * g)))
    assert diagnoses(check_model, model, torch.randn(4, 8))["d/d0.weight"] == "scaled"


def test_tensors_share_directions_once_the_work_is_spent(monkeypatch):
    monkeypatch.setattr(model_gradients, "WORK", 0)
    model, x = around(layer(float32_only)), torch.randn(4, 8)
    assert "shared with 4 other tensors" in passes(check_model, model, x)["d/d5.bias"].notes["coverage"]
    model[5].bias.register_hook(lambda gradient: 1.1 * gradient)
    assert blamed(check_model, model, x) == {"5"}


def test_autocast():
    model, x = around(nn.LayerNorm(16), nn.ReLU), torch.randn(4, 8)
    inside = Net(torch.autocast("cpu")(lambda net, x: net.body(x).float().logsumexp(1).mean()), body=model)
    assert passes(check_model, inside, x)["d/dbody.0.weight"].dtype == "bfloat16"
    with torch.autocast("cpu"):
        passes(check_model, model, x)
        model[3].weight.register_hook(noise(0.02))
        assert blamed(check_model, model, x) == {"3"}


def test_a_blank_example_on_kinks():
    model = nn.Sequential(nn.Conv1d(1, 2, 3), nn.MaxPool1d(2), nn.Flatten(), nn.Linear(6, 2))
    passes(check_model, model, torch.ones(2, 1, 8, requires_grad=True))


def test_the_call_without_gradients_is_compared():
    model = around(layer(lambda x: x if torch.is_grad_enabled() else 1.01 * x))
    assert set(failures(check_model, model, torch.randn(4, 8))) == {"no-grad"}


@pytest.mark.parametrize("warm", [False, True])
def test_a_frozen_weight_that_is_cached(warm):
    def forward(net, x):
        if net.packed is None:
            net.packed = net.a.weight.detach().T.contiguous()
        return x @ net.packed

    model, x = Net(forward, a=nn.Linear(3, 3, bias=False).requires_grad_(False), packed=None), torch.randn(2, 3)
    if warm:
        model(x)
    packed = model.packed
    assert causes(model, x) == {"write:a.weight": "cached"}
    assert model.packed is packed


def test_a_cache_that_follows_its_weight_is_sound():
    def forward(net, x):
        if net.version != net.a.weight._version:
            net.version, net.packed = net.a.weight._version, net.a.weight.detach().T.contiguous()
        return net.b(x @ net.packed)

    model = Net(forward, a=nn.Linear(3, 3, bias=False), b=nn.Linear(3, 3), version=None)
    model.a.requires_grad_(False)
    assert {result.outcome for result in check_model(model, torch.randn(2, 3))} == {"pass", "void"}


def test_what_was_computed_once_from_a_parameter():
    angle = nn.Parameter(torch.tensor(0.3))
    model = Net(lambda net, x: x * torch.tensor([net.c, net.s]), angle=angle, c=angle.cos(), s=angle.sin())
    result = failures(check_model, model, torch.randn(2))["d/dangle"]
    assert result.notes["cause"] == "computed-once" and "c, s" in result.message


def test_an_expert_without_tokens_only_warns():
    def forward(net, x):
        weights, chosen = net.router(x).softmax(-1).max(-1)
        return torch.stack([weight * net.experts[at](row) for row, weight, at in zip(x, weights, chosen, strict=True)])

    model = Net(forward, router=nn.Linear(3, 4), experts=nn.ModuleList(nn.Linear(3, 3) for _ in range(4)))
    assert {each.notes["cause"] for each in check_model(model, torch.randn(2, 3)) if each.outcome == "void"} == {
        "not-routed"
    }


def test_arguments_and_attributes_are_left_as_they_were():
    class Cache:
        def __init__(self):
            self.keys, self.length = [torch.randn(1, 3)], torch.tensor(1)

    def forward(net, x, *, cache):
        cache.keys.append(net.a(x))
        cache.length += 1
        net.seen.append(len(x))
        net.last = x.detach().mean(0)
        return net.b(torch.cat(cache.keys)) * cache.length

    model, cache = two_layers(forward), Cache()
    model.seen = []
    model.register_buffer("last", None)
    passes(check_model, model, torch.randn(1, 3), kwargs={"cache": cache})
    assert (len(cache.keys), int(cache.length), model.seen, model.last) == (1, 1, [], None)


def test_an_error_of_dlconform_is_not_charged_to_the_model(monkeypatch):
    monkeypatch.setattr("dlconform.adapters.pytorch.inprocess.snapshot", lambda tensors: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        check_model(nn.Linear(3, 3), torch.randn(2, 3))


def test_ignore():
    model = two_layers(lambda net, x: net.b(x))
    assert not any("a." in variant for variant in passes(check_model, model, torch.randn(2, 3), ignore=["a.*"]))


def test_a_surrogate_module_excuses_itself_alone():
    model, x = around(layer(lambda x: x + ((4 * x).round() / 4 - x).detach())), torch.randn(4, 8, requires_grad=True)
    assert blamed(check_model, model, x) == {"2"}
    assert passes(check_model, model, x, surrogate="2")["d/d0.weight"].notes["coverage"] == "module by module"
    passes(check_model, model, x.detach(), surrogate="2")
    model[0].weight.register_hook(torch.neg)
    assert blamed(check_model, model, x, surrogate="2") == {"0"}


def test_optimizer():
    model, x = two_layers(lambda net, x: net.b(net.a(x))), torch.randn(2, 3)
    optimizers = [torch.optim.SGD(part.parameters()) for part in (model.a, model.b)]
    assert passes(check_model, model, x, optimizer=optimizers)["optimizer"].outcome == "pass"
    assert set(causes(model, x, optimizer=[*optimizers, optimizers[0]]).values()) == {"held-twice"}
    model.b.weight = nn.Parameter(torch.randn(3, 3))
    assert causes(model, x, optimizer=optimizers) == {
        "optimizer:b.weight": "not-in-optimizer",
        "optimizer": "not-in-model",
    }


def test_against_names_the_first_module_that_diverges():
    trusted, x = around(nn.Identity()), torch.randn(4, 8)
    model = copy.deepcopy(trusted)
    assert passes(check_model, model, x, against=trusted)["output"].outcome == "pass"
    model[2] = layer(lambda x: 1.001 * x)
    assert blamed(check_model, model, x, against=trusted) == {"2"}
    model[2] = layer(with_gradient(lambda g: 1.001 * g))
    assert diagnoses(check_model, model, x, against=trusted) == {"backward:2": "scaled"}


@pytest.mark.parametrize("seed", range(3))
def test_against_shows_a_factor_in_bfloat16_without_a_float64_copy(monkeypatch, seed):
    def under_autocast(inner):
        return Net(torch.autocast("cpu", torch.bfloat16)(lambda net, x: net.module(x)), module=inner)

    monkeypatch.setattr("dlconform.adapters.pytorch.handle.ModuleHandle.widened", lambda _: None)
    torch.manual_seed(seed)
    trusted, x = around(nn.ReLU()), torch.randn(4, 8)
    model = copy.deepcopy(trusted)
    passes(check_model, under_autocast(model), x, against=under_autocast(trusted))
    model[2] = nn.Sequential(nn.ReLU(), layer(with_gradient(lambda g: 1.25 * g)))
    found = failures(check_model, under_autocast(model), x, against=under_autocast(trusted))
    assert found["d/dmodule.0.weight"].diagnosis == "scaled"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("factor", [1.25, 0.75])
def test_a_wrong_factor_never_passes_in_a_model_that_runs_only_in_half_precision(dtype, factor):
    def half_only(x):
        assert x.dtype == dtype
        return with_gradient(lambda g: factor * g)(x)

    torch.manual_seed(0)
    try:
        results = check_model(around(layer(half_only), nn.ReLU).to(dtype), torch.randn(4, 8).to(dtype))
    except ConformanceError as error:
        results = error.all_results
    outcomes = {each.variant: each.outcome for each in results}
    assert {outcomes["d/d0.weight"], outcomes["d/d0.bias"]} <= {"fail", "void"}


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_a_half_precision_gradient_that_is_only_noise_is_no_fault(seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 16), nn.BatchNorm1d(16), nn.Linear(16, 1)).bfloat16()
    assert check_model(model, (3 * torch.randn(2, 4)).bfloat16())


def test_a_small_gradient_that_only_half_precision_negates_does_not_pass():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), layer(lambda x: x / 1000), nn.Linear(8, 2)).bfloat16()
    model[0].weight.register_hook(lambda g: g if g.dtype == torch.float64 else -g)
    with pytest.warns(UserWarning, match="d/d0.weight was not checked"):
        check_model(model, torch.randn(4, 4).bfloat16())


def test_a_factor_that_only_half_precision_has():
    torch.manual_seed(0)
    model = around(layer(with_gradient(lambda g: g if g.dtype == torch.float64 else 1.25 * g)), nn.ReLU).bfloat16()
    assert diagnoses(check_model, model, torch.randn(4, 8).bfloat16())["d/d0.weight"] == "scaled"


def test_against_a_model_that_shares_its_weights_and_their_surrogate():
    trusted = around(layer(with_gradient(torch.neg)))
    trusted.append(nn.Dropout())
    passes(check_model, Net(lambda net, x: net.module(x), module=trusted), torch.randn(4, 8), against=trusted)


def test_against_compares_what_is_left_in_the_inputs():
    trusted = nn.Sequential(nn.ReLU(), nn.Linear(3, 3))
    model = nn.Sequential(nn.ReLU(inplace=True), trusted[1])
    assert set(failures(check_model, model, torch.randn(4, 3), against=trusted)) == {"afterwards, input"}


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"against": torch.sin}, TypeError, "against must be a model"),
        ({"against": nn.Linear(2, 2)}, ValueError, "against raised"),
        ({"kwargs": [1]}, TypeError, "kwargs must map"),
        ({"ignore": "wieght"}, ValueError, "matches none of: input, weight, bias"),
        ({"ignore": [1]}, TypeError, "as strings"),
        ({"optimizer": "adam"}, TypeError, "optimizer must be"),
    ],
)
def test_bad_options(options, kind, words):
    with pytest.raises(kind, match=words):
        check_model(nn.Linear(3, 3), torch.randn(2, 3), **options)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_and_summary(terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    results = check_model(nn.Linear(3, 3), torch.randn(2, 3))
    assert ("dlconform: Linear" in capsys.readouterr().err) == terminal
    assert str(results).startswith(f"Linear on torch/cpu/eager, float32: {len(results)} pass. A gradient that is 0.")
