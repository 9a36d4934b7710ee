"""Conversion between dtypes, and quantization as JAX's libraries for it spell it."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from dlconform.adapter import Table

from ...quantization import bounds, per_channel


def cast(x: Any, *, to: str, saturate: int) -> Any:
    return (jnp.clip(x, *bounds(to)) if saturate else x).astype(to)


def quantize(x: Any, scale: Any, zero_point: Any, *, shapes: Any, axis: int, to: str) -> Any:
    steps = jnp.round(x / per_channel(scale, shapes, axis))
    return cast(steps if zero_point is None else steps + per_channel(zero_point, shapes, axis), to=to, saturate=1)


def dequantize(x: Any, scale: Any, zero_point: Any, *, shapes: Any, axis: int) -> Any:
    steps = x if zero_point is None else x.astype("int32") - per_channel(zero_point, shapes, axis)
    return steps * per_channel(scale, shapes, axis)


OPS: Table = {
    "Cast": cast,
    "QuantizeLinear": quantize,
    "DequantizeLinear": dequantize,
    "MatMulInteger": lambda a, b: jnp.matmul(a, b, preferred_element_type="int32"),
}
