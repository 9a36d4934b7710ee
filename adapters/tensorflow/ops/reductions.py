"""Reductions over any set of axes."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from dlconform.adapter import Table, require


def over_axes(function: Any) -> Any:
    return lambda x, *, axes, keepdims, noop_with_empty_axes=0: function(
        x, axes or (() if noop_with_empty_axes else None), bool(keepdims)
    )


def norm(x: Any, *, p: float, axes: Any, keepdims: int) -> Any:
    require(p > 0, "TensorFlow's norm takes a positive order")
    require(len(axes or ()) < 2, "over two axes, TensorFlow's norm is a matrix norm")
    return tf.norm(x, p, axes[0] if axes else None, bool(keepdims))


def l2(x: Any, *, axes: Any, keepdims: int, noop_with_empty_axes: int) -> Any:
    """`tf.norm` along one axis; otherwise the kernel that takes any."""
    if len(axes or ()) == 1:
        return tf.norm(x, 2, axes[0], bool(keepdims))
    return tf.math.reduce_euclidean_norm(x, axes or (() if noop_with_empty_axes else None), bool(keepdims))


def matrix_norm(a: Any, *, p: float | None, keepdims: int) -> Any:
    return (keras.ops.norm if p and p < 0 else tf.norm)(a, p or "fro", (-2, -1), bool(keepdims))


OPS: Table = {
    "ReduceSum": over_axes(tf.reduce_sum),
    "ReduceMean": over_axes(tf.reduce_mean),
    "ReduceMax": over_axes(tf.reduce_max),
    "ReduceMin": over_axes(tf.reduce_min),
    "ReduceProd": over_axes(tf.reduce_prod),
    "ReduceL1": lambda x, *, axes, keepdims: norm(x, p=1, axes=axes, keepdims=keepdims),
    "ReduceL2": l2,
    "ReduceLp": norm,
    "ReduceLogSumExp": over_axes(tf.reduce_logsumexp),
    "ReduceVariance": over_axes(tf.math.reduce_variance),
    "ReduceStd": over_axes(tf.math.reduce_std),
    "MatrixNorm": matrix_norm,
}
