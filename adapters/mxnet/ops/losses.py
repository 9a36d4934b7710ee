"""Losses: MXNet's operators where it has them, otherwise Gluon's blocks."""

from __future__ import annotations

import functools
from typing import Any

from mxnet.gluon import loss

from dlconform.adapter import Table, require


def reduced(losses: Any, reduction: str) -> Any:
    return losses if reduction == "none" else getattr(losses, reduction)()


def pointwise(block: Any, F: Any, reduction: str, x: Any, target: Any, *rest: Any) -> Any:
    """Gluon's losses average over all axes but the first, so other reductions need one element a row."""
    if reduction == "mean":
        return block(x, target, *rest).mean()
    columns = [None if part is None else F.broadcast_like(part, x).reshape((-1, 1)) for part in rest]
    return reduced(F.reshape_like(block(x.reshape((-1, 1)), target.reshape((-1, 1)), *columns), x), reduction)


def rows(x: Any, rank: int, classes: int) -> Any:
    return x if rank == 2 else x.transpose((0, *range(2, rank), 1)).reshape((-1, classes))


def class_loss(from_logits: bool, x: Any, labels: Any, *, F: Any, dtype: str, shapes: Any, reduction: str) -> Any:
    """`from_logits` is Gluon's word for an input of log-probabilities."""
    scores, flat = rows(x, len(shapes[0]), shapes[0][1]), labels.reshape((-1,))
    rounds_labels = dtype == "float16" and shapes[0][1] > 2048
    flat = flat.astype("float32" if rounds_labels else dtype)
    if reduction == "sum" and not (from_logits or rounds_labels):  # this operator's labels have the scores' dtype
        return F.softmax_cross_entropy(scores, flat)
    losses = loss.SoftmaxCrossEntropyLoss(from_logits=from_logits)(scores, flat)
    return reduced(losses.reshape(shapes[1]), reduction)


def soft_label_cross_entropy(x: Any, target: Any, *, shapes: Any, reduction: str) -> Any:
    batch, classes, *others = shapes[0]
    x, target = (rows(value, len(shapes[0]), classes) for value in (x, target))
    return reduced(loss.SoftmaxCrossEntropyLoss(sparse_label=False)(x, target).reshape((batch, *others)), reduction)


def sigmoid_cross_entropy(x: Any, target: Any, *weights: Any, F: Any, shapes: Any, reduction: str) -> Any:
    rank = len(shapes[0])
    aligned = [w if w is None else w.reshape((1,) * (rank - len(s)) + s) for w, s in zip(weights, shapes[2:])]
    return pointwise(loss.SigmoidBinaryCrossEntropyLoss(), F, reduction, x, target, *aligned)


def binary_cross_entropy(x: Any, target: Any, weights: Any, *, F: Any, dtype: str, shapes: Any, reduction: str) -> Any:
    require(dtype != "float64", "Gluon adds 1e-12 to the probabilities")
    require(shapes[2] is None or len(shapes[2]) == len(shapes[0]), "Gluon's weights have the input's rank")
    return pointwise(loss.SigmoidBinaryCrossEntropyLoss(from_sigmoid=True), F, reduction, x, target, weights)


def smooth_l1(x: Any, target: Any, *, F: Any, reduction: str, beta: float) -> Any:
    require(beta > 0, "MXNet's smooth_l1 takes the inverse of the width")
    return reduced(F.smooth_l1(x - target, scalar=beta**-0.5), reduction)


def kl_divergence(x: Any, target: Any, *, F: Any, dtype: str, reduction: str) -> Any:
    require(dtype != "float64", "Gluon adds 1e-12 to the targets")
    if reduction == "batchmean":  # this block sums over the other axes
        return loss.KLDivLoss()(x, target).mean()
    return reduced(pointwise(loss.KLDivLoss(), F, "none", x, target), reduction)


def poisson(x: Any, target: Any, *, reduction: str, log_input: bool, full: bool, epsilon: float) -> Any:
    require(reduction == "mean", "Gluon's Poisson loss is always a mean")
    return loss.PoissonNLLLoss(from_logits=log_input, compute_full=full)(x, target, None, epsilon)


def hinge(x: Any, target: Any, *, F: Any, reduction: str, margin: float, squared: bool) -> Any:
    return pointwise((loss.SquaredHingeLoss if squared else loss.HingeLoss)(margin), F, reduction, x, target)


def cosine_embedding(x: Any, y: Any, target: Any, *, reduction: str, margin: float) -> Any:
    return reduced(loss.CosineEmbeddingLoss(margin=margin)(x, y, target).reshape((-1,)), reduction)


def ctc(x: Any, labels: Any, *lengths: Any, F: Any, dtype: str, shapes: Any, reduction: str, blank: int) -> Any:
    require(reduction != "mean", "MXNet does not divide by the number of labels")
    require(blank in (0, shapes[0][2] - 1), "MXNet's blank is the first or the last class")
    require(dtype == "float32", "MXNet's CTCLoss has only float32")
    counts = [value.astype(dtype) for value in (labels, *lengths)]
    end = "last" if blank else "first"
    return reduced(F.CTCLoss(x, *counts, use_data_lengths=True, use_label_lengths=True, blank_label=end), reduction)


OPS: Table = {
    "SoftmaxCrossEntropyLoss": functools.partial(class_loss, False),
    "NegativeLogLikelihoodLoss": functools.partial(class_loss, True),
    "SoftLabelCrossEntropyLoss": soft_label_cross_entropy,
    "BinaryCrossEntropyLoss": binary_cross_entropy,
    "SigmoidCrossEntropyLoss": sigmoid_cross_entropy,
    "MSELoss": lambda x, target, *, F, reduction: pointwise(loss.L2Loss(weight=2), F, reduction, x, target),
    "L1Loss": lambda x, target, *, F, reduction: pointwise(loss.L1Loss(), F, reduction, x, target),
    "SmoothL1Loss": smooth_l1,
    "HuberLoss": lambda x, target, *, F, reduction, delta: pointwise(
        loss.HuberLoss(delta, weight=delta), F, reduction, x, target
    ),
    "SoftMarginLoss": lambda x, target, *, F, reduction: pointwise(loss.LogisticLoss(), F, reduction, x, target),
    "KLDivLoss": kl_divergence,
    "PoissonLoss": poisson,
    "HingeLoss": hinge,
    "CosineEmbeddingLoss": cosine_embedding,
    "CTCLoss": ctc,
}
