"""Losses. JAX has none of its own: its users take them from Optax."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from dlconform.adapter import Table, require

from .optional import optax


def reduced(losses: Any, reduction: str, where: Any = None) -> Any:
    return losses if reduction == "none" else {"mean": jnp.mean, "sum": jnp.sum}[reduction](losses, where=where)


def cross_entropy(x: Any, labels: Any, *, reduction: str, ignore_index: int | None) -> Any:
    kept = None if ignore_index is None else labels != ignore_index
    return reduced(optax().losses.softmax_cross_entropy_with_integer_labels(x, labels, 1, kept), reduction, kept)


def soft_label_cross_entropy(x: Any, target: Any, *, reduction: str, label_smoothing: float) -> Any:
    target = optax().losses.smooth_labels(target, label_smoothing, axis=1) if label_smoothing else target
    return reduced(optax().losses.softmax_cross_entropy(x, target, 1), reduction)


def kl_divergence(x: Any, target: Any, *, reduction: str, log_target: bool) -> Any:
    loss = optax().losses.kl_divergence_with_log_targets if log_target else optax().losses.kl_divergence
    if reduction == "batchmean":
        return jnp.mean(loss(x, target, tuple(range(1, x.ndim))))
    return reduced(loss(x, target, ()), reduction)


def ctc(x: Any, labels: Any, lengths: Any, label_lengths: Any, *, reduction: str, blank: int) -> Any:
    require(reduction != "mean", "Optax does not divide by the number of labels")
    padding = (jnp.arange(x.shape[0]) >= lengths[:, None]).astype(x.dtype)
    label_padding = (jnp.arange(labels.shape[1]) >= label_lengths[:, None]).astype(x.dtype)
    return reduced(optax().losses.ctc_loss(x.swapaxes(0, 1), padding, labels, label_padding, blank_id=blank), reduction)


def pointwise(name: str) -> Any:
    return lambda x, target, *, reduction: reduced(getattr(optax().losses, name)(x, target), reduction)


OPS: Table = {
    "SoftmaxCrossEntropyLoss": cross_entropy,
    "SoftLabelCrossEntropyLoss": soft_label_cross_entropy,
    "SigmoidCrossEntropyLoss": pointwise("sigmoid_binary_cross_entropy"),
    "MSELoss": pointwise("squared_error"),
    "SmoothL1Loss": pointwise("huber_loss"),  # the same at a width of 1
    "HuberLoss": lambda x, target, *, reduction, delta: reduced(
        optax().losses.huber_loss(x, target, delta=delta), reduction
    ),
    "LogCoshLoss": pointwise("log_cosh"),
    "HingeLoss": pointwise("hinge_loss"),
    "CosineSimilarity": lambda a, b, *, axis: optax().losses.cosine_similarity(a, b, axis=axis),
    "KLDivLoss": kl_divergence,
    "CTCLoss": ctc,
}
