"""Optimizers and gradient clipping.

The main entries are the functional forms with a loop over the tensors, which a compiler can trace whole. The
spellings are the classes, with their other kernels or their defaults.
"""

from __future__ import annotations

from typing import Any, Callable

import torch
import torch.optim._functional as functional

from dlconform.adapter import Table, implying, require

from ...optimizers import epsilon_at

_FUSED = ("SGD", "Adam", "AdamW", "Adagrad")
# Where PyTorch adds epsilon.
_MODES = {"Adam": "corrected", "AdamW": "corrected", "RAdam": "uncorrected", "Adamax": "inside"}
_RENAMED = {
    "epsilon": "eps",
    "initial_sum": "initial_accumulator_value",
    "decoupled": "decoupled_weight_decay",
    "RMSprop.rho": "alpha",
}
_FLAGS = ("nesterov", "maximize", "amsgrad", "centered", "decoupled")
# How many lists of tensors like the parameters a functional form takes.
_STATES = {"Adam": 3, "AdamW": 3, "Adamax": 2, "NAdam": 2, "RAdam": 2, "RMSprop": 3, "Adagrad": 1, "Adadelta": 2}
_ADAM = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "SGD": {"lr": 1e-3, "momentum": 0.0},
    "Adam": _ADAM,
    "AdamW": {**_ADAM, "weight_decay": 1e-2},
    "Adamax": {**_ADAM, "lr": 2e-3},
    "NAdam": {**_ADAM, "lr": 2e-3, "momentum_decay": 4e-3},
    "RAdam": _ADAM,
    "RMSprop": {"lr": 1e-2, "rho": 0.99, "epsilon": 1e-8},
    "Adagrad": {"lr": 1e-2, "initial_sum": 0.0, "epsilon": 1e-10},
    "Adadelta": {"lr": 1.0, "rho": 0.9, "epsilon": 1e-6},
}


def options_of(op: str, attrs: dict[str, Any]) -> dict[str, Any]:
    if "epsilon_mode" in attrs:
        epsilon_at(_MODES.get(op, "outside"), attrs["epsilon"], attrs["epsilon_mode"])
    return {
        _RENAMED.get(f"{op}.{name}", _RENAMED.get(name, name)): bool(value) if name in _FLAGS else value
        for name, value in attrs.items()
        if name != "epsilon_mode"
    }


def parts(tensor: Any, count: int) -> list[Any]:
    pieces = tensor.tensor_split(count) if count > 1 else [tensor]
    return [pieces[position] for position in range(count)]


def looping(op: str, function: Any) -> Callable[..., Any]:
    def entry(param: Any, grads: Any, *, tensors: int, **attrs: Any) -> Any:
        options, param = options_of(op, attrs), param.clone()
        params, start = parts(param, tensors), options.pop("initial_accumulator_value", 0.0)
        states = [[torch.full_like(each, start) for each in params] for _ in range(_STATES[op])]
        states += [[torch.tensor(1.0, dtype=torch.float64) for _ in params]] if op == "NAdam" else []
        if op == "RAdam":  # otherwise it branches on the step, which is a tensor
            options["capturable"] = torch.compiler.is_compiling()
        steps = [torch.tensor(0.0) for _ in params]
        for step in range(grads.shape[0]):
            function(params, parts(grads[step], tensors), *states, steps, foreach=False, **options)
        return param

    return entry


def sgd(param: Any, grads: Any, *, tensors: int, **attrs: Any) -> Any:
    options, param = options_of("SGD", attrs), param.clone()
    params = parts(param, tensors)
    # The first step is not dampened, if it finds no buffer.
    buffers = [None if options["dampening"] else torch.zeros_like(each) for each in params]
    for step in range(grads.shape[0]):
        functional.sgd(params, parts(grads[step], tensors), buffers, foreach=False, **options)
    return param


def train(op: str, param: Any, grads: Any, tensors: int, **options: Any) -> Any:
    param = param.clone()
    params = parts(param, tensors)
    optimizer = getattr(torch.optim, op)(params, **options)
    for step in range(grads.shape[0]):
        for each, grad in zip(params, parts(grads[step].clone(), tensors)):  # a step may overwrite a gradient
            each.grad = grad
        optimizer.step()
    return param


def with_kernel(op: str, kernel: str) -> Callable[..., Any]:
    def entry(param: Any, grads: Any, *, tensors: int, **attrs: Any) -> Any:
        options = options_of(op, attrs)
        if "beta1" in options:
            options["betas"] = options.pop("beta1"), options.pop("beta2")
        return train(op, param, grads, tensors, **options, **{kernel: True})

    return entry


def with_defaults(op: str) -> Callable[..., Any]:
    return implying(lambda param, grads: train(op, param, grads, 1), **_DEFAULTS[op])


def holding(*grads: Any) -> list[Any]:
    """Parameters with copies of these gradients."""
    params = [torch.zeros_like(grad) for grad in grads]
    for param, grad in zip(params, grads):
        param.grad = grad.clone()
    return params


def clip_norm(a: Any, b: Any, max_norm: float, p: float, foreach: bool) -> Any:
    params = holding(a, b)
    norm = torch.nn.utils.clip_grad_norm_(params, max_norm, p, foreach=foreach)
    return params[0].grad, params[1].grad, norm


def clip_value(a: Any, b: Any, limit: float, foreach: bool) -> Any:
    params = holding(a, b)
    torch.nn.utils.clip_grad_value_(params, limit, foreach)
    return params[0].grad, params[1].grad


def clip_norm_in_loop(a: Any, b: Any, *, dtype: str, max_norm: float, p: float, epsilon: float) -> Any:
    require(epsilon == 1e-6 or dtype != "float64", "PyTorch adds 1e-6 to the norm, which shows in float64")
    return clip_norm(a, b, max_norm, p, foreach=False)


OPS: Table = {
    "SGD": sgd,
    **{op: looping(op, getattr(functional, op.lower())) for op in _STATES},
    **{f"{op}:foreach": with_kernel(op, "foreach") for op in _DEFAULTS},
    **{f"{op}:fused": with_kernel(op, "fused") for op in _FUSED},
    **{f"{op}:defaults": with_defaults(op) for op in _DEFAULTS},
    "ClipGradNorm": clip_norm_in_loop,
    "ClipGradNorm:foreach": implying(lambda a, b, *, max_norm, p: clip_norm(a, b, max_norm, p, True), epsilon=1e-6),
    "ClipGradValue": lambda a, b, *, limit: clip_value(a, b, limit, foreach=False),
    "ClipGradValue:foreach": lambda a, b, *, limit: clip_value(a, b, limit, foreach=True),
}
