"""check_model, on PyTorch."""

import pytest
from own_support import failures, passes
from own_torch import Net, nn, one_device, torch, two_layers  # noqa: F401
from torch.utils.checkpoint import checkpoint

from dlconform import check_model


def causes(model, *inputs):
    return {variant: result.notes.get("cause") for variant, result in failures(check_model, model, *inputs).items()}


def convolutional():
    features = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)
    return nn.Sequential(*features, nn.Dropout(), nn.Flatten(), nn.Linear(36, 3)), torch.randn(2, 3, 8, 8)


def tied():
    net = Net(lambda net, x: {"logits": net.b(net.a(x))}, a=nn.Embedding(7, 4), b=nn.Linear(4, 7))
    net.b.weight = net.a.weight
    return net, torch.randint(7, (3, 2))


def stateful():
    def forward(net, x):
        net.hidden = torch.tanh(net.a(x) + net.hidden.detach())
        return net.hidden

    return Net(forward, a=nn.Linear(3, 3), hidden=torch.zeros(3)), torch.randn(4, 3)


def resnet18():
    def unit(inputs, outputs, kernel, stride):
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)
        )

    def block(inputs, outputs):
        stride = outputs // inputs
        body = nn.Sequential(unit(inputs, outputs, 3, stride), nn.ReLU(inplace=True), unit(outputs, outputs, 3, 1))
        skip = unit(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()
        return Net(lambda net, x: net.body(x).add_(net.skip(x)).relu_(), body=body, skip=skip)

    widths = [8, 8, 8, 16, 16, 32, 32, 64, 64]  # an eighth of the usual
    stem = unit(3, 8, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)
    return nn.Sequential(*stem, *map(block, widths, widths[1:]), *head), torch.randn(2, 3, 64, 64)


SOUND = {
    "convolutional": convolutional,
    "resnet18": resnet18,
    "tied": tied,
    "stateful": stateful,
    "lazy": lambda: (nn.Sequential(nn.ReLU(inplace=True), nn.LazyLinear(4), nn.LazyBatchNorm1d()), torch.randn(5, 3)),
    "lstm": lambda: (nn.LSTM(3, 4, 2, dropout=0.3), torch.randn(5, 2, 3)),
    "transformer": lambda: (nn.TransformerEncoderLayer(8, 2, 16), torch.randn(4, 2, 8)),
    "sparse": lambda: (nn.Embedding(3, 4, padding_idx=0, sparse=True), torch.arange(3)),
    "max-norm": lambda: (nn.Embedding(3, 4, max_norm=1), torch.arange(3)),
    "spectral-norm": lambda: (nn.utils.parametrizations.spectral_norm(nn.Linear(4, 4)), torch.randn(3, 4)),
    "checkpoint": lambda: (
        two_layers(lambda net, x: checkpoint(net.a, net.b(x), use_reentrant=True)),
        torch.randn(2, 3),
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_models_pass(name):
    model, x = SOUND[name]()
    results = passes(check_model, model, x)
    assert {f"d/d{name}" for name, _ in model.named_parameters()} | {"write"} <= set(results)


def test_the_model_is_left_as_it_was():
    model, x = convolutional()
    model[4].eval()
    model(x).sum().backward()
    pending = model(x).sum()

    def state():
        tensors = [*model.state_dict().values(), *(each.grad for each in model.parameters()), torch.get_rng_state(), x]
        identities = [id(each) for each in (*model.parameters(), *model.buffers())]
        return [each.tolist() for each in tensors], identities, [each.training for each in model.modules()]

    before = state()
    passes(check_model, model, x)
    assert state() == before
    pending.backward()


def test_a_lazy_module_stays_lazy():
    model = nn.LazyLinear(2)
    passes(check_model, model, torch.randn(2, 3))
    assert model.has_uninitialized_params()


def test_an_input_moved_after_being_marked():
    source = torch.randn(2, 3, requires_grad=True)
    [result] = failures(check_model, nn.Linear(3, 3).double(), source.double()).values()
    assert (result.diagnosis, result.notes["cause"]) == ("missing-gradient", "not-a-leaf")
    assert "no longer a leaf" in result.message
    assert source.grad is None
    passes(check_model, nn.Linear(3, 3), nn.Linear(3, 3)(source))


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda net, x: net.b(net.a(x).detach()), "detached"),
        (lambda net, x: net.b(net.a(x).detach()) + 0 * net.a(x), "detached"),
        (lambda net, x: net.b(x), "unused"),
        (lambda net, x: net.b(net.a(x).round()), "stepwise"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*void")
def test_why_a_layer_gets_no_gradient(forward, cause):
    assert causes(two_layers(forward), torch.randn(4, 3)) == {"d/da.weight": cause, "d/da.bias": cause}


@pytest.mark.filterwarnings("ignore:.*void")
def test_a_dead_activation_is_named():
    model = nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.Linear(3, 2))
    nn.init.constant_(model[0].bias, -100)
    result = failures(check_model, model, torch.randn(4, 3))["d/d0.weight"]
    assert (result.diagnosis, result.notes["cause"]) == ("zero-gradient", "saturated")
    assert "not through 1 (ReLU)" in result.message


def test_tensors_that_no_optimizer_sees():
    moved, hidden = nn.Parameter(torch.randn(3).double()).float(), [nn.Linear(3, 3)]
    model = Net(lambda net, x: net.hidden[0](x) + net.moved, moved=moved, hidden=hidden)
    assert causes(model, torch.randn(2, 3)) == {"leaf:moved": "not-a-leaf", "leaf:hidden[0]": "unregistered"}


def test_what_sound_models_do_too_only_warns():
    def warned(model):
        with pytest.warns(UserWarning, match="d/da.weight"):
            results = check_model(model, torch.randn(4, 3))
        return next(each.notes["cause"] for each in results if each.variant == "d/da.weight")

    frozen, starts_at_zero = (two_layers(lambda net, x: net.b(net.a(x))) for _ in range(2))
    frozen.a.requires_grad_(False)
    nn.init.zeros_(starts_at_zero.b.weight)
    skipped = two_layers(lambda net, x: net.b(x if torch.rand(()) < 0.5 else net.a(x)))
    assert [warned(model) for model in (frozen, starts_at_zero, skipped)] == ["frozen", "zero-weights", "dropped"]
    assert warned(frozen.requires_grad_(False)) == "frozen"


def test_a_backward_that_is_wrong_by_a_percent():
    def forward(net, x):
        hidden = net.a(x)
        hidden.register_hook(lambda gradient: 1.01 * gradient)
        return net.b(hidden.tanh())

    found = failures(check_model, two_layers(forward), torch.randn(4, 3))
    assert {result.diagnosis for result in found.values()} == {"scaled"}
    assert set(found) == {"d/dinput", "d/da.weight", "d/da.bias"}


def test_a_stale_copy_of_the_weights():
    def forward(net, x):
        if not hasattr(net, "transposed"):
            net.transposed = net.a.weight.T.contiguous()
        return x @ net.transposed

    model = Net(forward, a=nn.Linear(3, 3, bias=False))
    assert failures(check_model, model, torch.randn(4, 3))["write:a.weight"].diagnosis == "stale-weights"
    assert not hasattr(model, "transposed")


def test_a_weight_whose_change_a_step_function_swallows_is_not_called_stale():
    def straight_through(net, x):
        hidden = net.a(x)
        return hidden.detach().sign() + (hidden - hidden.detach())

    model = Net(straight_through, a=nn.Linear(3, 2, bias=False))
    nn.init.uniform_(model.a.weight, 1, 2)
    assert {result.suite for result in failures(check_model, model, torch.rand(4, 3) + 1).values()} == {"gradients"}
    model = nn.Sequential(nn.Linear(3, 3), Net(lambda net, x: x.detach().sign() + (x - x.detach())))
    assert "where the true one is 0" in failures(check_model, model, torch.randn(4, 3))["backward:1"].message


def test_the_first_layer_with_nan_is_named():
    model = nn.Sequential(nn.Linear(3, 3), Net(lambda net, x: (x - 9).sqrt()), nn.Linear(3, 3))
    assert "first in 1 (Net)" in failures(check_model, model, torch.randn(2, 3))["plain"].message


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ((torch.sin, torch.ones(3)), TypeError, "check_op"),
        ((torch.ones(3), torch.ones(3)), TypeError, "check_op"),
        ((nn.Linear, torch.ones(3)), TypeError, "the class Linear"),
        ((nn.Linear(3, 3),), TypeError, "example inputs"),
        ((nn.Linear(3, 3), torch.ones(2)), ValueError, "raised on the example inputs"),
    ],
)
def test_bad_input(arguments, kind, words):
    with pytest.raises(kind, match=words):
        check_model(*arguments)
