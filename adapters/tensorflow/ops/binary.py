"""Functions of several inputs, with broadcasting."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from dlconform.adapter import Table, require


def add_n(*inputs: Any, shapes: Any) -> Any:
    require(len(set(shapes)) == 1, "add_n does not broadcast")
    return tf.add_n(inputs)


def clip(x: Any, low: Any, high: Any, *, shapes: Any, output_shapes: Any) -> Any:
    require(low is not None and high is not None, "clip_by_value needs both bounds")
    require(shapes[0] == output_shapes[0], "clip_by_value broadcasts only its bounds")
    return tf.clip_by_value(x, low, high)


OPS: Table = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": lambda a, b: a / b,
    "Mod": lambda a, b, *, fmod: keras.ops.fmod(a, b) if fmod else tf.math.floormod(a, b),
    "Pow": lambda x, y: tf.pow(x, y),
    "PowScalar": lambda x, *, exponent: x**exponent,
    "Max": lambda a, b: tf.maximum(a, b),
    "Min": lambda a, b: tf.minimum(a, b),
    "Sum": add_n,
    "SquaredDifference": lambda a, b: tf.math.squared_difference(a, b),
    "Atan2": lambda y, x: tf.atan2(y, x),
    "Hypot": lambda a, b: keras.ops.hypot(a, b),
    "LogAddExp": lambda a, b: keras.ops.logaddexp(a, b),
    "Xlogy": lambda x, y: tf.math.xlogy(x, y),
    "Xlog1py": lambda x, y: tf.math.xlog1py(x, y),
    "Xdivy": lambda x, y: tf.math.xdivy(x, y),
    "Ldexp": lambda x, exponent: keras.ops.ldexp(x, exponent),
    "Clip": clip,
    "Where": lambda condition, x, y: tf.where(condition, x, y),
    "CopySign": lambda x, sign: keras.ops.copysign(x, sign),
}
