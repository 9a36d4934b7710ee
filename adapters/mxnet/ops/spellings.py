"""MXNet's second set of kernels in `np`, its older operators, and calls that are held to its documented defaults."""

from __future__ import annotations

from typing import Any, Callable

from dlconform.adapter import Table, implying, require

from .normalization import require_all

_NUMPY = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "true_divide", "Max": "maximum", "Pow": "power"}
_REDUCTIONS = {"ReduceSum": "sum", "ReduceMean": "mean", "ReduceProd": "prod", "ReduceMax": "max"}
_NO_SCALARS = "MXNet's NumPy operators give scalars only in NumPy mode"


def binary(name: str) -> Callable[..., Any]:
    return lambda a, b, *, F: getattr(F.np, name)(a.as_np_ndarray(), b.as_np_ndarray()).as_nd_ndarray()


def reducing(name: str) -> Callable[..., Any]:
    def entry(x: Any, *, F: Any, output_shapes: Any, axes: Any, keepdims: int) -> Any:
        require(bool(output_shapes[0]), _NO_SCALARS)
        return getattr(F.np, name)(x.as_np_ndarray(), axis=axes or None, keepdims=bool(keepdims)).as_nd_ndarray()

    return entry


def normalizing(name: str) -> Callable[..., Any]:
    def entry(x: Any, scale: Any, bias: Any, *, F: Any, dtype: str) -> Any:
        require_all(scale, bias)
        require(name != "InstanceNorm" or dtype == "float32", "MXNet's InstanceNorm has only float32")
        return getattr(F, name)(x, scale, bias)

    return entry


_DEFAULTS: Table = {
    "Sort": implying(lambda x, *, F: F.sort(x), axis=-1, descending=0),
    "TopK": implying(lambda x, *, F: F.topk(x, ret_typ="value"), k=1, axis=-1, largest=1, indices=0),
    "Softmax": implying(lambda x, *, F: F.softmax(x), axis=-1),
    "LogSoftmax": implying(lambda x, *, F: F.log_softmax(x), axis=-1),
    "LeakyRelu": implying(lambda x, *, F: F.LeakyReLU(x), alpha=0.25),
    "Elu": implying(lambda x, *, F: F.LeakyReLU(x, act_type="elu"), alpha=0.25),
    "HardSigmoid": implying(lambda x, *, F: F.hard_sigmoid(x), alpha=0.2, beta=0.5),
    "Concat": implying(lambda *parts, F: F.concat(*parts), axis=1),
    "Transpose": implying(lambda x, *, F: F.transpose(x), perm=None),
    "ReduceSum": implying(lambda x, *, F: F.sum(x), axes=None, keepdims=0),
    "ReduceL2": implying(lambda x, *, F: F.norm(x), axes=None, keepdims=0),
    "LayerNormalization": implying(normalizing("LayerNorm"), axis=-1, epsilon=1e-5),
    "InstanceNormalization": implying(normalizing("InstanceNorm"), epsilon=1e-3),
}

OPS: Table = {
    **{f"{op}:defaults": entry for op, entry in _DEFAULTS.items()},
    **{f"{op}:numpy": binary(name) for op, name in _NUMPY.items()},
    **{f"{op}:numpy": reducing(name) for op, name in _REDUCTIONS.items()},
    "Relu:function": lambda x, *, F: F.relu(x),
    "Sigmoid:function": lambda x, *, F: F.sigmoid(x),
    "Softsign:function": lambda x, *, F: F.softsign(x),
    "Tanh:activation": lambda x, *, F: F.Activation(x, act_type="tanh"),
}
