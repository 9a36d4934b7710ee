"""Activation functions."""

from __future__ import annotations

import math
from typing import Any

import torch.nn.functional as F

from dlconform.adapter import Table, require


def prelu(x: Any, slope: Any) -> Any:
    aligned = (1,) * (x.dim() - slope.dim()) + tuple(slope.shape)
    require(all(size == 1 for size in aligned[:1] + aligned[2:]), "prelu takes one slope, or one a channel")
    return F.prelu(x, slope.flatten() if slope.dim() > 1 else slope)


def hard_sigmoid(x: Any, *, alpha: float) -> Any:
    require(math.isclose(alpha, 1 / 6, rel_tol=1e-7), "PyTorch's hard sigmoid has a slope of 1/6")
    return F.hardsigmoid(x)


def softplus(x: Any, *, beta: float, threshold: float | None, dtype: str) -> Any:
    # There always is a threshold. The default of 20 changes nothing in float32, and it takes 40 for that in float64.
    unnoticed = 40.0 if dtype == "float64" else 20.0
    return F.softplus(x, beta, unnoticed if threshold is None else threshold)


def shrink(x: Any, *, bias: float, lambd: float) -> Any:
    require(bias in (0, lambd), "PyTorch shrinks by 0 or by the threshold")
    return F.softshrink(x, lambd) if bias else F.hardshrink(x, lambd)


def dropout(x: Any, *, ratio: float, training: bool) -> Any:
    return F.dropout(x, ratio, training)


OPS: Table = {
    "Relu": lambda x: F.relu(x),
    "Relu6": lambda x: F.relu6(x),
    "LeakyRelu": lambda x, *, alpha: F.leaky_relu(x, alpha),
    "PRelu": prelu,
    "ThresholdedRelu": lambda x, *, alpha: F.threshold(x, alpha, 0.0),
    "Elu": lambda x, *, alpha: F.elu(x, alpha),
    "Selu": lambda x: F.selu(x),
    "Celu": lambda x, *, alpha: F.celu(x, alpha),
    "Gelu": lambda x, *, approximate: F.gelu(x, approximate=approximate),
    "Sigmoid": lambda x: F.sigmoid(x),
    "LogSigmoid": lambda x: F.logsigmoid(x),
    "HardSigmoid": hard_sigmoid,
    "HardSwish": lambda x: F.hardswish(x),
    "HardTanh": lambda x, *, min_val, max_val: F.hardtanh(x, min_val, max_val),
    "Swish": lambda x: F.silu(x),
    "Mish": lambda x: F.mish(x),
    "Softplus": softplus,
    "Softsign": lambda x: F.softsign(x),
    "Shrink": shrink,
    "TanhShrink": lambda x: F.tanhshrink(x),
    "Glu": lambda x, *, axis: F.glu(x, axis),
    "Softmax": lambda x, *, axis: F.softmax(x, axis),
    "LogSoftmax": lambda x, *, axis: F.log_softmax(x, axis),
    "Dropout": dropout,
}
