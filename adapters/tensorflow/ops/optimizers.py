"""Keras's optimizers, TensorFlow's own fused kernels, and gradient clipping."""

from __future__ import annotations

import functools
from typing import Any, Callable

import keras
import tensorflow as tf

from dlconform.adapter import Table, implying, require

from ...optimizers import epsilon_at


def new_optimizer(kind: Any, shape: Any, dtype: Any, *settings: Any) -> tuple[Any, Any]:
    variable, optimizer = tf.Variable(tf.zeros(shape, dtype)), kind(*settings)
    optimizer.build([variable])
    return variable, optimizer


@functools.lru_cache(maxsize=256)
def kept_optimizer(device: str, *arguments: Any) -> tuple[Any, Any, list[Any]]:
    """With its fresh state. `tf.function` traces twice and allows new variables only once."""
    with tf.init_scope(), tf.device(device):
        variable, optimizer = new_optimizer(*arguments)
        return variable, optimizer, [tf.identity(state.value) for state in optimizer.variables]


def train(kind: Any, param: Any, grads: Any, *settings: Any) -> Any:
    arguments = kind, tuple(param.shape), param.dtype, *settings
    if tf.executing_eagerly():
        variable, optimizer = new_optimizer(*arguments)
    else:
        variable, optimizer, fresh = kept_optimizer(tf.constant(0.0).device, *arguments)
        for state, value in zip(optimizer.variables, fresh):
            state.assign(value)
    variable.assign(param)
    for step in range(grads.shape[0]):
        optimizer.apply([grads[step]], [variable])
    return variable.read_value()


def adam(
    param: Any, grads: Any, *, lr: float, beta1: float, beta2: float, epsilon: float, epsilon_mode: str, amsgrad: int
) -> Any:
    epsilon = epsilon_at("uncorrected", epsilon, epsilon_mode)
    return train(keras.optimizers.Adam, param, grads, lr, beta1, beta2, epsilon, bool(amsgrad))


def nadam(
    param: Any, grads: Any, *, lr: float, beta1: float, beta2: float, epsilon: float, momentum_decay: float
) -> Any:
    require(momentum_decay == 1, "Keras has one schedule for Nadam's momentum")
    return train(keras.optimizers.Nadam, param, grads, lr, beta1, beta2, epsilon)


def rmsprop(
    param: Any, grads: Any, *, lr: float, rho: float, epsilon: float, epsilon_mode: str, momentum: float, centered: int
) -> Any:
    epsilon = epsilon_at("inside", epsilon, epsilon_mode) or 1e-30  # Keras refuses 0
    return train(keras.optimizers.RMSprop, param, grads, lr, rho, momentum, epsilon, bool(centered))


def with_defaults(name: str, **attrs: Any) -> Callable[..., Any]:
    return implying(lambda param, grads: train(getattr(keras.optimizers, name), param, grads), **attrs)


def fused(
    kernel: str, param: Any, grads: Any, states: dict[str, float], numbers: Callable[[int], Any], **flags: bool
) -> Any:
    """`states` holds the first value of each of the kernel's variables, and `numbers(t)` its scalars at step t."""
    variable = tf.Variable(param)
    slots = {name: tf.Variable(tf.zeros_like(param) + start) for name, start in states.items()}
    for step in range(grads.shape[0]):
        scalars = {name: tf.constant(value, param.dtype) for name, value in numbers(step + 1).items()}
        handles = {name: slot.handle for name, slot in slots.items()}
        getattr(tf.raw_ops, kernel)(var=variable.handle, grad=grads[step], **handles, **scalars, **flags)
    return variable.read_value()


def fused_sgd(param: Any, grads: Any, *, lr: float, momentum: float, nesterov: int) -> Any:
    numbers = {"lr": lr, "momentum": momentum}
    return fused("ResourceApplyMomentum", param, grads, {"accum": 0}, lambda t: numbers, use_nesterov=bool(nesterov))


def fused_adam(
    param: Any, grads: Any, *, lr: float, beta1: float, beta2: float, epsilon: float, epsilon_mode: str, amsgrad: int
) -> Any:
    numbers = {"lr": lr, "beta1": beta1, "beta2": beta2, "epsilon": epsilon_at("uncorrected", epsilon, epsilon_mode)}
    return fused(
        "ResourceApplyAdamWithAmsgrad" if amsgrad else "ResourceApplyAdam",
        param,
        grads,
        dict.fromkeys(("m", "v", "vhat") if amsgrad else ("m", "v"), 0),
        lambda t: {**numbers, "beta1_power": beta1**t, "beta2_power": beta2**t},
    )


def fused_adamax(
    param: Any, grads: Any, *, lr: float, beta1: float, beta2: float, epsilon: float, epsilon_mode: str
) -> Any:
    numbers = {"lr": lr, "beta1": beta1, "beta2": beta2, "epsilon": epsilon_at("outside", epsilon, epsilon_mode)}
    return fused("ResourceApplyAdaMax", param, grads, {"m": 0, "v": 0}, lambda t: {**numbers, "beta1_power": beta1**t})


def fused_rmsprop(
    param: Any, grads: Any, *, lr: float, rho: float, epsilon: float, epsilon_mode: str, momentum: float, centered: int
) -> Any:
    numbers = {"lr": lr, "rho": rho, "momentum": momentum, "epsilon": epsilon_at("inside", epsilon, epsilon_mode)}
    states = dict.fromkeys(("mg", "ms", "mom") if centered else ("ms", "mom"), 0.0)
    return fused(f"ResourceApply{'Centered' * centered}RMSProp", param, grads, states, lambda t: numbers)


def fused_adagrad(param: Any, grads: Any, *, lr: float, initial_sum: float, epsilon: float, epsilon_mode: str) -> Any:
    numbers = {"lr": lr, "epsilon": epsilon_at("outside", epsilon, epsilon_mode)}
    return fused("ResourceApplyAdagradV2", param, grads, {"accum": initial_sum}, lambda t: numbers)


def fused_adadelta(param: Any, grads: Any, *, lr: float, rho: float, epsilon: float) -> Any:
    numbers = {"lr": lr, "rho": rho, "epsilon": epsilon}
    return fused("ResourceApplyAdadelta", param, grads, {"accum": 0, "accum_update": 0}, lambda t: numbers)


def clip_norm(a: Any, b: Any, *, max_norm: float) -> Any:
    clipped = tf.clip_by_global_norm([a, b], max_norm)
    return clipped[0][0], clipped[0][1], clipped[1]


_ADAM = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-7}

OPS: Table = {
    "SGD": lambda param, grads, *, lr, momentum, nesterov: train(
        keras.optimizers.SGD, param, grads, lr, momentum, bool(nesterov)
    ),
    "Adam": adam,
    "AdamW": lambda param, grads, *, lr, weight_decay, beta1, beta2, epsilon, epsilon_mode, amsgrad: train(
        keras.optimizers.AdamW,
        param,
        grads,
        *(lr, weight_decay, beta1, beta2, epsilon_at("uncorrected", epsilon, epsilon_mode), bool(amsgrad)),
    ),
    "Adamax": lambda param, grads, *, lr, beta1, beta2, epsilon, epsilon_mode: train(
        keras.optimizers.Adamax, param, grads, lr, beta1, beta2, epsilon_at("outside", epsilon, epsilon_mode)
    ),
    "NAdam": nadam,
    "RMSprop": rmsprop,
    "Adagrad": lambda param, grads, *, lr, initial_sum, epsilon, epsilon_mode: train(
        keras.optimizers.Adagrad, param, grads, lr, initial_sum, epsilon_at("inside", epsilon, epsilon_mode)
    ),
    "Adadelta": lambda param, grads, *, lr, rho, epsilon: train(
        keras.optimizers.Adadelta, param, grads, lr, rho, epsilon
    ),
    "SGD:fused": fused_sgd,
    "Adam:fused": fused_adam,
    "Adamax:fused": fused_adamax,
    "RMSprop:fused": fused_rmsprop,
    "Adagrad:fused": fused_adagrad,
    "Adadelta:fused": fused_adadelta,
    "SGD:defaults": with_defaults("SGD", lr=1e-2, momentum=0.0),
    "Adam:defaults": with_defaults("Adam", **_ADAM, epsilon_mode="uncorrected"),
    "AdamW:defaults": with_defaults("AdamW", **_ADAM, epsilon_mode="uncorrected", weight_decay=4e-3),
    "Adamax:defaults": with_defaults("Adamax", **_ADAM, epsilon_mode="outside"),
    "NAdam:defaults": with_defaults("Nadam", **_ADAM, momentum_decay=1.0),
    "RMSprop:defaults": with_defaults("RMSprop", lr=1e-3, rho=0.9, epsilon=1e-7, epsilon_mode="inside"),
    "Adagrad:defaults": with_defaults("Adagrad", lr=1e-3, initial_sum=0.1, epsilon=1e-7, epsilon_mode="inside"),
    "Adadelta:defaults": with_defaults("Adadelta", lr=1e-3, rho=0.95, epsilon=1e-7),
    "ClipGradNorm": clip_norm,
}
