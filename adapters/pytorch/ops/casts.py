"""Conversion between dtypes, and quantization as torchao spells it. Quantized tensors are deprecated."""

from __future__ import annotations

from typing import Any

import torch

from dlconform.adapter import Table

from ...quantization import bounds, per_channel


def cast(x: Any, *, to: str, saturate: int) -> Any:
    return (x.clamp(*bounds(to)) if saturate else x).to(getattr(torch, to))


def quantize(x: Any, scale: Any, zero_point: Any, *, shapes: Any, axis: int, to: str) -> Any:
    steps = torch.round(x / per_channel(scale, shapes, axis))
    return cast(steps if zero_point is None else steps + per_channel(zero_point, shapes, axis), to=to, saturate=1)


def dequantize(x: Any, scale: Any, zero_point: Any, *, shapes: Any, axis: int) -> Any:
    steps = x if zero_point is None else x.int() - per_channel(zero_point, shapes, axis).int()
    return steps * per_channel(scale, shapes, axis)


OPS: Table = {
    "Cast": cast,
    "QuantizeLinear": quantize,
    "DequantizeLinear": dequantize,
    "MatMulInteger": lambda a, b: torch._int_mm(a, b),
}
