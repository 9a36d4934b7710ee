"""Faults that the main entry of an operator never meets: in one other spelling, or in one default."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import torch.nn.functional as F
from torch import nn, optim

from . import Fault, in_kernel
from .sizes import last_lost, slightly_off, spoiled


def with_default(owner: Any, argument: str, value: Any) -> Callable[[], AbstractContextManager[Any]]:
    """A function, or a class's constructor, whose default is not the documented one."""
    function = inspect.unwrap(owner.__init__ if inspect.isclass(owner) else owner)
    names = inspect.getfullargspec(function).args[-len(function.__defaults__) :]
    defaults = list(function.__defaults__)
    defaults[names.index(argument)] = value
    return functools.partial(mock.patch.object, function, "__defaults__", tuple(defaults))


_KERNELS = (
    ("Max", "fmax"),
    ("Sub", "rsub"),
    ("Relu", "clamp_min"),
    ("HardTanh", "clamp"),
    ("ReduceSum", "nansum"),
    ("ReduceVariance", "var_mean"),
    ("ReduceStd", "std_mean"),
    ("Attention", "_safe_softmax"),
)
_DEFAULTS = (
    ("LeakyRelu", F.leaky_relu, "negative_slope", 0.02),
    ("LeakyRelu", nn.LeakyReLU, "negative_slope", 0.1),
    ("Elu", nn.ELU, "alpha", 1.01),
    ("Gelu", nn.GELU, "approximate", "tanh"),
    ("Glu", nn.GLU, "dim", 0),
    ("Softplus", nn.Softplus, "threshold", 5.0),
    ("LayerNormalization", F.layer_norm, "eps", 1e-6),
    ("GroupNormalization", nn.GroupNorm, "eps", 1e-6),
    ("LpNormalization", F.normalize, "dim", -1),
    ("HuberLoss", F.huber_loss, "delta", 1.35),
    ("MSELoss", nn.MSELoss, "reduction", "sum"),
    ("SGD", optim.SGD, "lr", 1e-2),
    ("Adam", optim.Adam, "eps", 1e-7),
    ("Adam", optim.Adam, "betas", (0.9, 0.99)),
    ("AdamW", optim.AdamW, "weight_decay", 0.0),
    ("RMSprop", optim.RMSprop, "alpha", 0.9),
)

FAULTS = [
    *(
        Fault("spellings", op, f"{kernel}: {change.__name__}", in_kernel(kernel, spoiled(lambda *args: True, change)))
        for op, kernel in _KERNELS
        for change in (last_lost, slightly_off)
    ),
    *(
        Fault("defaults", op, f"{owner.__name__} has {argument}={value}", with_default(owner, argument, value))
        for op, owner, argument, value in _DEFAULTS
    ),
]
