"""Comparisons, Boolean logic, and operators on integers."""

from __future__ import annotations

from typing import Any

import torch

from dlconform.adapter import Table, require

from .reductions import over_axes


def is_inf(x: Any, *, detect_negative: int, detect_positive: int) -> Any:
    require(detect_negative or detect_positive, "PyTorch looks for one infinity at least")
    if detect_negative and detect_positive:
        return torch.isinf(x)
    return torch.isneginf(x) if detect_negative else torch.isposinf(x)


OPS: Table = {
    "Equal": lambda a, b: a == b,
    "NotEqual": lambda a, b: a != b,
    "Less": lambda a, b: a < b,
    "LessOrEqual": lambda a, b: a <= b,
    "Greater": lambda a, b: a > b,
    "GreaterOrEqual": lambda a, b: a >= b,
    "IsNaN": lambda x: torch.isnan(x),
    "IsInf": is_inf,
    "IsFinite": lambda x: torch.isfinite(x),
    "SignBit": lambda x: torch.signbit(x),
    "And": lambda a, b: torch.logical_and(a, b),
    "Or": lambda a, b: torch.logical_or(a, b),
    "Xor": lambda a, b: torch.logical_xor(a, b),
    "Not": lambda x: torch.logical_not(x),
    "ReduceAll": over_axes(torch.all),
    "ReduceAny": over_axes(torch.any),
    "CountNonzero": lambda x, *, axes, keepdims, output_shapes: torch.count_nonzero(x, axes).reshape(output_shapes[0]),
    "BitwiseAnd": lambda a, b: a & b,
    "BitwiseOr": lambda a, b: a | b,
    "BitwiseXor": lambda a, b: a ^ b,
    "BitwiseNot": lambda x: ~x,
    "BitShift": lambda x, count, *, direction: x << count if direction == "LEFT" else x >> count,
    "FloorDivide": lambda a, b: a // b,
    "TruncateDivide": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "Gcd": lambda a, b: torch.gcd(a, b),
}
