"""Conversion between dtypes, and quantization as Keras spells it."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from dlconform.adapter import Table

from ...quantization import bounds, per_channel


def cast(x: Any, *, to: str, saturate: int) -> Any:
    return tf.cast(tf.clip_by_value(x, *bounds(to)) if saturate else x, to)


def quantize(x: Any, scale: Any, zero_point: Any, *, shapes: Any, dtype: str, axis: int, to: str) -> Any:
    steps = tf.round(x / per_channel(scale, shapes, axis))
    steps = steps if zero_point is None else steps + tf.cast(per_channel(zero_point, shapes, axis), dtype)
    return tf.saturate_cast(steps, to)


def dequantize(x: Any, scale: Any, zero_point: Any, *, shapes: Any, dtype: str, axis: int) -> Any:
    steps = tf.cast(x, dtype)
    steps = steps if zero_point is None else steps - tf.cast(per_channel(zero_point, shapes, axis), dtype)
    return steps * per_channel(scale, shapes, axis)


OPS: Table = {
    "Cast": cast,
    "QuantizeLinear": quantize,
    "DequantizeLinear": dequantize,
    "MatMulInteger": lambda a, b: tf.matmul(a, b, output_type="int32"),
}
