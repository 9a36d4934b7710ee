"""The `out=` forms. An entry takes the destination before the inputs."""

from __future__ import annotations

from typing import Any

from dlconform.adapter import Table

_SAME_NAME = (
    *("Identity", "Abs", "Sign", "Floor", "Ceil", "Square", "Reciprocal", "Sqrt", "Rsqrt", "Cbrt", "Exp", "Expm1"),
    *("Log", "Log2", "Log10", "Log1p", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Erf", "Relu", "Sigmoid"),
)
_NAMES = {
    **{op: op.lower() for op in _SAME_NAME},
    **{f"A{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{op: f"broadcast_{op.lower()}" for op in ("Add", "Sub", "Mul", "Div", "Mod", "Hypot")},
    "Neg": "negative",
    "Pow": "broadcast_power",
    "Max": "broadcast_maximum",
    "Min": "broadcast_minimum",
}


def with_out(name: str) -> Any:
    return lambda out, *inputs, F: getattr(F, name)(*inputs, out=out)


def reduction(name: str) -> Any:
    return lambda out, x, *, F, axes, keepdims: getattr(F, name)(x, axes or None, bool(keepdims), out=out)


_OUT: Table = {
    **{op: with_out(name) for op, name in _NAMES.items()},
    **{f"Reduce{name}": reduction(name.lower()) for name in ("Sum", "Mean", "Max", "Min", "Prod")},
    "Softmax": lambda out, x, *, F, axis: F.softmax(x, axis=axis, out=out),
    "LogSoftmax": lambda out, x, *, F, axis: F.log_softmax(x, axis=axis, out=out),
}

OPS: Table = {f"{op}:out": entry for op, entry in _OUT.items()}
