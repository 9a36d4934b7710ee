"""What the tables of casts and of quantization share."""

from __future__ import annotations

from typing import Any, Sequence

from dlconform.adapter import DTYPE_TABLE


def bounds(dtype: str) -> tuple[float, float]:
    return DTYPE_TABLE[dtype].least, DTYPE_TABLE[dtype].largest


def per_channel(values: Any, shapes: Sequence[Any], axis: int) -> Any:
    """A scale or a zero point that broadcasts along `axis`. `shapes` are those of the tensor and its scale."""
    rank = len(shapes[0])
    later = rank - 1 - axis % rank if shapes[1] else 0
    return values[(slice(None), *[None] * later)] if later else values
