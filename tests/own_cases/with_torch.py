"""PyTorch with what cannot be undone again: a second device, a registered operator, and Keras on top."""

import os

os.environ["KERAS_BACKEND"] = "torch"

import keras
import own_keras
import torch
import torch._lazy.ts_backend
from own_support import blamed, diagnoses, failures, passes, run_cases
from torch import nn

from dlconform import check_model, check_op

torch._lazy.ts_backend.init()
torch.manual_seed(0)


class Odd(nn.Module):
    def __init__(self, forward=1.0, backward=1.0):
        super().__init__()
        self.factors = forward, backward

    def forward(self, x):
        forward, backward = self.factors if x.device.type == "lazy" else (1.0, 1.0)
        return (forward - backward) * x.detach() + backward * x


def model(odd):
    features = nn.Conv2d(1, 2, 3, bias=False), nn.BatchNorm2d(2), nn.ReLU(), nn.Dropout(), nn.Flatten()
    return nn.Sequential(*features, odd, nn.Linear(8, 2))


def case_parity():
    sound, x = model(Odd()), torch.randn(2, 1, 4, 4)
    assert passes(check_model, sound, x)["parity"].outcome == "pass"
    assert sound.training and sound[3].training and sound[0].weight.device.type == "cpu"
    assert "diverges is 5 (Odd)" in failures(check_model, model(Odd(forward=1.01)), x)["parity"].message
    result = failures(check_model, model(Odd(backward=0.0)), x)["parity"]
    assert (result.diagnosis, result.target) == ("zero-gradient", "torch/lazy/eager")


def case_opcheck():
    @torch.library.custom_op("tests::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    twice.register_autograd(lambda context, gradient: 2 * gradient)
    twice.register_fake(lambda x: x.new_empty(1))
    assert diagnoses(check_op, twice, torch.randn(3)) == {"opcheck": "raised"}
    twice.register_fake(torch.empty_like)
    assert passes(check_op, torch.ops.tests.twice.default, torch.randn(3))["opcheck"].outcome == "pass"


def case_a_compiled_model_against_the_plain_one():
    plain = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 2))
    results = passes(check_model, torch.compile(plain, backend="eager"), torch.randn(2, 3), against=plain)
    assert results["d/d_orig_mod.0.weight"].notes["coverage"] == "against the trusted model"


def case_keras():
    def net(middle):
        layers = keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Lambda(middle, (4,), name="m")
        return keras.Sequential([keras.Input((4,)), *layers, keras.layers.Dropout(0.25), keras.layers.Dense(2)])

    keras.utils.set_random_seed(0)
    model, x = net(lambda x: x.tanh()), torch.randn(8, 4)
    before = [each.tolist() for each in model.get_weights()]
    assert passes(check_model, model, x.numpy())["write"].target == "torch/cpu/eager"
    assert [each.tolist() for each in model.get_weights()] == before
    assert all(parameter.grad is None for parameter in model.parameters())
    assert blamed(check_model, net(lambda x: 2 * x.detach() - x), x) == {"m"}


run_cases(globals() | vars(own_keras))
