"""Comparisons and casts. Only MXNet's NumPy operators give Booleans."""

from __future__ import annotations

from typing import Any

from dlconform.adapter import Table


def in_numpy(name: str) -> Any:
    return lambda *inputs, F: getattr(F.np, name)(*[x.as_np_ndarray() for x in inputs]).as_nd_ndarray()


OPS: Table = {
    "Equal": in_numpy("equal"),
    "NotEqual": in_numpy("not_equal"),
    "Less": in_numpy("less"),
    "LessOrEqual": in_numpy("less_equal"),
    "Greater": in_numpy("greater"),
    "GreaterOrEqual": in_numpy("greater_equal"),
    "IsNaN": in_numpy("isnan"),
    "IsInf": in_numpy("isinf"),
    "IsFinite": in_numpy("isfinite"),
    "Cast": lambda x, *, F, to: F.cast(x, to),
}
