"""Comparisons, Boolean logic, and operators on integers."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from dlconform.adapter import Table, require


def is_inf(x: Any, *, detect_negative: int, detect_positive: int) -> Any:
    require(detect_negative or detect_positive, "TensorFlow looks for one infinity at least")
    if detect_negative and detect_positive:
        return tf.math.is_inf(x)
    return keras.ops.isneginf(x) if detect_negative else keras.ops.isposinf(x)


def over_axes(function: Any) -> Any:
    return lambda x, *, axes, keepdims: function(x, axes or None, bool(keepdims))


def shift(x: Any, count: Any, *, direction: str) -> Any:
    return tf.bitwise.left_shift(x, count) if direction == "LEFT" else tf.bitwise.right_shift(x, count)


OPS: Table = {
    "Equal": lambda a, b: tf.equal(a, b),
    "NotEqual": lambda a, b: tf.not_equal(a, b),
    "Less": lambda a, b: tf.less(a, b),
    "LessOrEqual": lambda a, b: tf.less_equal(a, b),
    "Greater": lambda a, b: tf.greater(a, b),
    "GreaterOrEqual": lambda a, b: tf.greater_equal(a, b),
    "IsNaN": lambda x: tf.math.is_nan(x),
    "IsInf": is_inf,
    "IsFinite": lambda x: tf.math.is_finite(x),
    "SignBit": lambda x: keras.ops.signbit(x),
    "And": lambda a, b: tf.logical_and(a, b),
    "Or": lambda a, b: tf.logical_or(a, b),
    "Xor": lambda a, b: tf.math.logical_xor(a, b),
    "Not": lambda x: tf.logical_not(x),
    "ReduceAll": over_axes(tf.reduce_all),
    "ReduceAny": over_axes(tf.reduce_any),
    "CountNonzero": over_axes(tf.math.count_nonzero),
    "BitwiseAnd": lambda a, b: tf.bitwise.bitwise_and(a, b),
    "BitwiseOr": lambda a, b: tf.bitwise.bitwise_or(a, b),
    "BitwiseXor": lambda a, b: tf.bitwise.bitwise_xor(a, b),
    "BitwiseNot": lambda x: tf.bitwise.invert(x),
    "BitShift": shift,
    "PopCount": lambda x: tf.raw_ops.PopulationCount(x=x),
    "FloorDivide": lambda a, b: a // b,
    "TruncateDivide": lambda a, b: tf.truncatediv(a, b),
    "Gcd": lambda a, b: keras.ops.gcd(a, b),
}
