"""Faulty and odd PyTorch code for the tests of check_op and check_model."""

import pytest
from support import lacking

try:
    import torch
    from torch import nn
except ImportError:
    lacking("torch is not installed")


@pytest.fixture(autouse=True)
def one_device(monkeypatch):
    """Whatever the machine has, and whatever other tests have registered."""
    monkeypatch.setattr("dlconform.adapters.pytorch.inprocess.TorchInProcess.devices", lambda _: ["cpu"])
    torch.manual_seed(0)


def function(forward, backward):
    """An operator with `backward(cotangent, *inputs)`."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(context, *inputs):
            context.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(context, cotangent):
            return backward(cotangent, *context.saved_tensors)

    return Custom.apply


def with_gradient(change):
    """The identity, whose backward pass is `change`."""
    return function(torch.clone, lambda cotangent, x: change(cotangent))


class Net(nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.compute = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs, **keywords):
        return self.compute(self, *inputs, **keywords)


def layer(apply):
    return Net(lambda net, x: apply(x))


def two_layers(forward):
    return Net(forward, a=nn.Linear(3, 3), b=nn.Linear(3, 3))


def around(middle, activation=nn.Tanh):
    """`middle` is module 2."""
    return nn.Sequential(nn.Linear(8, 16), activation(), middle, nn.Linear(16, 16), activation(), nn.Linear(16, 4))
