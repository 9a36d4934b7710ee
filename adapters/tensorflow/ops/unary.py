"""Elementary functions of one input."""

import keras
import tensorflow as tf

from dlconform.adapter import Table

OPS: Table = {
    "Identity": lambda x: tf.identity(x),
    "Neg": lambda x: tf.negative(x),
    "Abs": lambda x: tf.abs(x),
    "Sign": lambda x: tf.sign(x),
    "Floor": lambda x: tf.floor(x),
    "Ceil": lambda x: tf.math.ceil(x),
    "Round": lambda x: tf.round(x),
    "Square": lambda x: tf.square(x),
    "Reciprocal": lambda x: tf.math.reciprocal(x),
    "Sqrt": lambda x: tf.sqrt(x),
    "Rsqrt": lambda x: tf.math.rsqrt(x),
    "Cbrt": lambda x: keras.ops.cbrt(x),
    "Exp": lambda x: tf.exp(x),
    "Exp2": lambda x: keras.ops.exp2(x),
    "Expm1": lambda x: tf.math.expm1(x),
    "Log": lambda x: tf.math.log(x),
    "Log2": lambda x: keras.ops.log2(x),
    "Log10": lambda x: keras.ops.log10(x),
    "Log1p": lambda x: tf.math.log1p(x),
    "Sin": lambda x: tf.sin(x),
    "Cos": lambda x: tf.cos(x),
    "Tan": lambda x: tf.tan(x),
    "Asin": lambda x: tf.asin(x),
    "Acos": lambda x: tf.acos(x),
    "Atan": lambda x: tf.atan(x),
    "Sinh": lambda x: tf.sinh(x),
    "Cosh": lambda x: tf.cosh(x),
    "Tanh": lambda x: tf.tanh(x),
    "Asinh": lambda x: tf.asinh(x),
    "Acosh": lambda x: tf.acosh(x),
    "Atanh": lambda x: tf.atanh(x),
    "Trunc": lambda x: keras.ops.trunc(x),
}
