"""Kernels that are wrong only at special values, in one branch of an approximation, or beside other rows."""

import math
from collections.abc import Callable
from typing import Any

import torch

from . import Fault, in_kernel


def blind_to_nan(stand_in: float) -> Callable[..., Any]:
    """As `a > b ? a : b` is."""
    return lambda kernel, x, *args, **kwargs: kernel(torch.where(x.isnan(), stand_in, x), *args, **kwargs)


def where(region: Callable[[Any], Any], wrong: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """An element-wise kernel that gives `wrong(x, y)` in a region of its first input."""

    def kernel_with_branch(kernel: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        y = kernel(x, *args, **kwargs)
        return torch.where(region(x), wrong(x, y).to(y.dtype), y)

    return kernel_with_branch


def off_between(low: float, high: float, dtype: torch.dtype = torch.float32, by: float = 1e-4) -> Callable[..., Any]:
    return where(lambda x: (x > low) & (x < high) & (x.dtype == dtype), lambda x, y: y * (1 + by))


def at_one_value(bits: int, dtype: torch.dtype) -> Callable[..., Any]:
    """As a look-up table with one wrong entry."""
    value = torch.tensor(bits, dtype=torch.int16).view(dtype).item()
    return where(lambda x: (x == value) & (x.dtype == dtype), lambda x, y: y * 1.25)


def _masked_scores_give_nan(kernel: Any, x: Any, *args: Any) -> Any:
    return torch.where(x.isneginf(), math.nan, kernel(x, *args))


def _shifted_by_the_global_peak(kernel: Any, x: Any, axis: int, *args: Any) -> Any:
    powers = (x.float() - x.float().max()).exp() if x.numel() and x.dtype != torch.float64 else None
    return kernel(x, axis, *args) if powers is None else (powers / powers.sum(axis, keepdim=True)).to(x.dtype)


def _reads_other_rows(weight: float) -> Callable[..., Any]:
    """As a tile that is loaded whole, and masked by a product."""

    def wrong(kernel: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        return kernel(x + weight * x.roll(1, 0), *args, **kwargs)

    return wrong


_SPECIAL = (
    ("Relu", "relu", "NaN becomes 0", blind_to_nan(0.0)),
    ("ReduceMax", "amax max", "NaN is skipped", blind_to_nan(-math.inf)),
    ("MaxPool", "max_pool2d_with_indices", "NaN is skipped", blind_to_nan(-math.inf)),
    ("Min", "minimum", "NaN is skipped", blind_to_nan(math.inf)),
    ("Tanh", "tanh", "NaN is clamped", blind_to_nan(9.0)),
    ("Softmax", "_softmax", "-inf gives NaN", _masked_scores_give_nan),
    ("Sigmoid", "sigmoid", "inf gives NaN", where(torch.isinf, lambda x, y: x - x)),
    ("ReduceSum", "sum", "inf saturates", lambda kernel, *a, **k: kernel(*a, **k).nan_to_num(math.nan)),
    ("Neg", "neg", "is 0 - x", lambda kernel, x: torch.zeros_like(x) - x),
    ("Reciprocal", "reciprocal", "-0 is 0", lambda kernel, x: kernel(x + 0.0)),
    ("Atan2", "atan2", "-0 is 0", lambda kernel, y, x: kernel(y + 0.0, x)),
    ("Hypot", "hypot", "squares overflow", where(lambda x: (x * x).isinf(), lambda x, y: x * x)),
    ("Exp", "exp", "overflows early", where(lambda x: x > 88, lambda x, y: y * math.inf)),
    ("Sqrt", "sqrt", "subnormals give NaN", where(lambda x: (x > 0) & (x < 1e-38), lambda x, y: y * math.nan)),
    ("Erf", "erf", "a branch is off", off_between(2.857, 2.9)),
    ("Log", "log", "large numbers are off", off_between(1e20, 1e22)),
    ("Exp", "exp", "the tail is off", off_between(-70, -60)),
    ("Sin", "sin", "the reduction is off", off_between(1e5, 1e9, by=1e-3)),
    ("Gelu", "gelu", "a branch is off", off_between(5, 5.5, torch.float64, 1e-10)),
    ("Log1p", "log1p", "is log(1 + x)", where(lambda x: x.abs() < 1e-8, lambda x, y: (1 + x).log())),
    ("Sigmoid", "sigmoid", "one float16 is off", at_one_value(0x4A31, torch.float16)),
    ("Rsqrt", "rsqrt", "one bfloat16 is off", at_one_value(0x4F12, torch.bfloat16)),
)
_BY_ROW = (
    ("MatMul", "mm"),
    ("Conv", "convolution"),
    ("LayerNormalization", "native_layer_norm"),
    ("CumSum", "cumsum"),
    ("Attention", "_safe_softmax _scaled_dot_product_flash_attention_for_cpu"),
)

FAULTS = [
    *(Fault("special values", op, words, in_kernel(kernel, wrong)) for op, kernel, words, wrong in _SPECIAL),
    Fault("other rows", "Softmax", "one peak for all rows", in_kernel("_softmax", _shifted_by_the_global_peak)),
    *(
        Fault("other rows", op, f"another row times {weight:g}", in_kernel(kernel, _reads_other_rows(weight)))
        for op, kernel in _BY_ROW
        for weight in (0.0, 1e-7)
    ),
]
