"""The same operators in `tf.experimental.numpy`, in `keras.ops` and as Keras's layers, where those run other code."""

from __future__ import annotations

from typing import Any, Callable

import keras
import tensorflow as tf

from dlconform.adapter import Table, implying, require

from ...geometry import sliding
from .channels import channels_first, channels_last, named_padding

_UNARY = {op: op.lower() for op in ("Cbrt", "Exp2", "Log2", "Log10", "Sinc", "Reciprocal", "Round")}
_BINARY = {"LogAddExp": "logaddexp", "Hypot": "hypot", "Max": "maximum", "Min": "minimum", "Pow": "power"}
_REDUCTIONS = {"ReduceSum": "sum", "ReduceMean": "mean", "ReduceProd": "prod", "ReduceMax": "max", "ReduceMin": "min"}
_ACTIVATIONS = {"Relu": "relu", "Sigmoid": "sigmoid", "LogSigmoid": "log_sigmoid", "Swish": "silu", "Selu": "selu"}


def reducing(module: Any, name: str) -> Callable[..., Any]:
    return lambda x, *, axes, keepdims: getattr(module, name)(x, axis=axes or None, keepdims=bool(keepdims))


def unary(module: Any, name: str) -> Callable[..., Any]:
    return lambda x: getattr(module, name)(x)


def binary(module: Any, name: str) -> Callable[..., Any]:
    return lambda a, b: getattr(module, name)(a, b)


def numpy_style(module: Any) -> Table:
    """What both `tf.experimental.numpy` and `keras.ops` have."""
    return {
        **{op: reducing(module, name) for op, name in _REDUCTIONS.items()},
        "ReduceVariance": reducing(module, "var"),
        "ReduceStd": reducing(module, "std"),
        "Div": binary(module, "divide"),
        "Mod": binary(module, "mod"),
        "CumSum": lambda x, *, axis: module.cumsum(x, axis),
        "CumProd": lambda x, *, axis: module.cumprod(x, axis),
        "Sort": lambda x, *, axis: module.sort(x, axis),
        "Flip": lambda x, *, axes: module.flip(x, axes),
        "Repeat": lambda x, *, repeats, axis: module.repeat(x, repeats, axis),
        "Where": lambda condition, x, y: module.where(condition, x, y),
    }


def pooling(name: str) -> Callable[..., Any]:
    def entry(x: Any, *, shapes: Any, output_shapes: Any, **attrs: Any) -> Any:
        window = sliding(shapes, output_shapes, attrs)
        require(not window.dilated, "Keras's pooling has no dilation")
        require(not (attrs.get("count_include_pad") and window.padded), "Keras's average never counts the padding")
        pool = getattr(keras.ops, name)
        return channels_first(pool(channels_last(x), window.kernel, window.strides, named_padding(window).lower()))

    return entry


def layer_norm(x: Any, scale: Any, bias: Any, dtype: str, **options: Any) -> Any:
    require(scale is not None and bias is not None, "this is for a layer with both weights")
    layer = keras.layers.LayerNormalization(dtype=dtype, **options)
    layer.build(tuple(x.shape))
    return layer.stateless_call([scale, bias], [], x)[0]


tnp = tf.experimental.numpy
_NUMPY: Table = {
    **numpy_style(tnp),
    **{op: unary(tnp, name) for op, name in _UNARY.items()},
    **{op: binary(tnp, name) for op, name in _BINARY.items()},
    "MatMul": binary(tnp, "matmul"),
    "Trilu": lambda x, *, k, upper: tnp.triu(x, k) if upper else tnp.tril(x, k),
    "Trace": lambda a, *, offset, axis1, axis2: tnp.trace(a, offset, axis1, axis2),
    "Diagonal": lambda x, *, offset, axis1, axis2: tnp.diagonal(x, offset, axis1, axis2),
}
_KERAS: Table = {
    **numpy_style(keras.ops),
    **{op: unary(keras.ops, name) for op, name in _ACTIVATIONS.items()},
    "HardTanh": lambda x, *, min_val, max_val: keras.ops.clip(x, min_val, max_val),
    "Softmax": lambda x, *, axis: keras.ops.softmax(x, axis),
    "LogSoftmax": lambda x, *, axis: keras.ops.log_softmax(x, axis),
    "ReduceLogSumExp": reducing(keras.ops, "logsumexp"),
    "LpNormalization": lambda x, *, axis, p: keras.ops.normalize(x, axis, p),
    "Einsum": lambda *operands, equation: keras.ops.einsum(equation, *operands),
    "AveragePool": pooling("average_pool"),
}
_LAYERS: Table = {
    "Relu": lambda x, *, dtype: keras.layers.ReLU(dtype=dtype)(x),
    "Relu6": lambda x, *, dtype: keras.layers.ReLU(max_value=6, dtype=dtype)(x),
    "Softmax": lambda x, *, dtype, axis: keras.layers.Softmax(axis, dtype=dtype)(x),
    "LayerNormalization": lambda x, scale, bias, *, dtype, axis, epsilon: layer_norm(
        x, scale, bias, dtype, axis=list(range(len(x.shape))[axis:]), epsilon=epsilon
    ),
}

OPS: Table = {
    **{f"{op}:numpy": entry for op, entry in _NUMPY.items()},
    **{f"{op}:keras": entry for op, entry in _KERAS.items()},
    **{f"{op}:layer": entry for op, entry in _LAYERS.items()},
    "LayerNormalization:defaults": implying(
        lambda x, scale, bias, *, dtype: layer_norm(x, scale, bias, dtype), axis=-1, epsilon=1e-3
    ),
}
