"""Optax's optimizers and gradient clipping."""

from __future__ import annotations

import math
from typing import Any, Callable

from dlconform.adapter import Table, implying, require

from ...optimizers import epsilon_at
from .optional import optax


def train(optimizer: Any, param: Any, grads: Any, weight_decay: float = 0.0) -> Any:
    """`weight_decay` joins the gradient."""
    if weight_decay:
        optimizer = optax().chain(optax().add_decayed_weights(weight_decay), optimizer)
    state = optimizer.init(param)
    for step in range(grads.shape[0]):
        result = optimizer.update(grads[step], state, param)
        param, state = optax().apply_updates(param, result[0]), result[1]
    return param


def like_adam(name: str, mode: str) -> Callable[..., Any]:
    return lambda param, grads, *, lr, beta1, beta2, epsilon, epsilon_mode, weight_decay: train(
        getattr(optax(), name)(lr, beta1, beta2, epsilon_at(mode, epsilon, epsilon_mode)), param, grads, weight_decay
    )


def adamw(
    param: Any,
    grads: Any,
    *,
    lr: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    epsilon_mode: str,
    weight_decay: float,
) -> Any:
    epsilon = epsilon_at("corrected", epsilon, epsilon_mode)
    return train(optax().adamw(lr, beta1, beta2, epsilon, weight_decay=weight_decay), param, grads)


def nadam(
    param: Any, grads: Any, *, lr: float, beta1: float, beta2: float, epsilon: float, momentum_decay: float
) -> Any:
    require(momentum_decay == math.inf, "Optax's Nesterov momentum is constant")
    return train(optax().nadam(lr, beta1, beta2, epsilon), param, grads)


def clip_norm(a: Any, b: Any, *, max_norm: float) -> Any:
    clipped = optax().clip_by_global_norm(max_norm).update((a, b), optax().EmptyState())[0]
    return clipped[0], clipped[1], optax().tree.norm((a, b))


def clip_value(a: Any, b: Any, *, limit: float) -> Any:
    clipped = optax().clip(limit).update((a, b), optax().EmptyState())[0]
    return clipped[0], clipped[1]


def with_defaults(name: str, **attrs: Any) -> Callable[..., Any]:
    """The learning rate has no default."""
    return implying(lambda param, grads, *, lr: train(getattr(optax(), name)(lr), param, grads), **attrs)


_ADAM = {"beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}

OPS: Table = {
    "SGD": lambda param, grads, *, lr, momentum, nesterov, weight_decay: train(
        optax().sgd(lr, momentum or None, bool(nesterov)), param, grads, weight_decay
    ),
    "Adam": like_adam("adam", "corrected"),
    "AdamW": adamw,
    "Adamax": like_adam("adamax", "inside"),
    "NAdam": nadam,
    "RAdam": like_adam("radam", "corrected"),
    "RMSprop": lambda param, grads, *, lr, rho, epsilon, epsilon_mode, momentum, centered, weight_decay: train(
        optax().rmsprop(lr, rho, epsilon, 0.0, epsilon_mode == "inside", bool(centered), momentum or None),
        *(param, grads, weight_decay),
    ),
    "Adagrad": lambda param, grads, *, lr, initial_sum, epsilon, epsilon_mode, weight_decay: train(
        optax().adagrad(lr, initial_sum, epsilon_at("inside", epsilon, epsilon_mode)), param, grads, weight_decay
    ),
    "Adadelta": lambda param, grads, *, lr, rho, epsilon, weight_decay: train(
        optax().adadelta(lr, rho, epsilon, weight_decay), param, grads
    ),
    "SGD:defaults": with_defaults("sgd", momentum=0.0),
    "Adam:defaults": with_defaults("adam", **_ADAM),
    "AdamW:defaults": with_defaults("adamw", **_ADAM, weight_decay=1e-4),
    "Adamax:defaults": with_defaults("adamax", **_ADAM),
    "NAdam:defaults": with_defaults("nadam", **_ADAM, momentum_decay=math.inf),
    "RAdam:defaults": with_defaults("radam", **_ADAM, epsilon_mode="corrected"),
    "RMSprop:defaults": with_defaults("rmsprop", rho=0.9, epsilon=1e-8, epsilon_mode="inside"),
    "Adagrad:defaults": with_defaults("adagrad", initial_sum=0.1, epsilon=1e-7, epsilon_mode="inside"),
    "Adadelta:defaults": with_defaults("adadelta", rho=0.9, epsilon=1e-6),
    "ClipGradNorm": clip_norm,
    "ClipGradValue": clip_value,
}
