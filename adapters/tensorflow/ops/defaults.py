"""Calls with their arguments left out, each held to the defaults in TensorFlow's or Keras's documentation."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from dlconform.adapter import Table, implying, require


def huber(x: Any, target: Any, *, dtype: str) -> Any:
    require(len(x.shape), "Keras's losses average over a last axis")
    return keras.losses.Huber(dtype=dtype)(target, x)


_EVERYTHING = {"axes": None, "keepdims": 0}
_FORWARDS = {"axis": 0, "exclusive": 0, "reverse": 0}
_DEFAULTS: Table = {
    "LeakyRelu": implying(lambda x: tf.nn.leaky_relu(x), alpha=0.2),
    "Elu": implying(lambda x: tf.nn.elu(x), alpha=1.0),
    "Gelu": implying(lambda x: tf.nn.gelu(x), approximate="none"),
    "Swish": implying(lambda x: tf.nn.silu(x), alpha=1.0),
    "Shrink": implying(lambda x: keras.ops.hard_shrink(x), bias=0.0, lambd=0.5),
    "Softmax": implying(lambda x: tf.nn.softmax(x), axis=-1),
    "LogSoftmax": implying(lambda x: tf.nn.log_softmax(x), axis=-1),
    "Sort": implying(lambda x: tf.sort(x), axis=-1, descending=0),
    "CumSum": implying(lambda x: tf.cumsum(x), **_FORWARDS),
    "LogCumSumExp": implying(lambda x: tf.math.cumulative_logsumexp(x), **_FORWARDS),
    "Stack": implying(lambda *parts: tf.stack(parts), axis=0),
    "Gather": implying(lambda x, indices: tf.gather(x, indices), axis=0),
    "ReduceSum": implying(lambda x: tf.reduce_sum(x), **_EVERYTHING),
    "ReduceL2": implying(lambda x: tf.norm(x), **_EVERYTHING),
    "TriangularSolve": implying(lambda a, b: tf.linalg.triangular_solve(a, b), upper=0, transpose=0),
    "HuberLoss": implying(huber, delta=1.0),
}

OPS: Table = {
    **{f"{op}:defaults": entry for op, entry in _DEFAULTS.items()},
    "Gelu:keras-defaults": implying(lambda x: keras.ops.gelu(x), approximate="tanh"),
    "LeakyRelu:layer-defaults": implying(lambda x, *, dtype: keras.layers.LeakyReLU(dtype=dtype)(x), alpha=0.3),
}
