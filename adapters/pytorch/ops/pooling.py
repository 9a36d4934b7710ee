"""Pooling."""

from __future__ import annotations

from typing import Any

import torch.nn.functional as F

from dlconform.adapter import Table, require

from ...geometry import Window, sliding


def pool_padding(window: Window) -> tuple[int, ...]:
    halves = all(2 * before <= kernel for before, kernel in zip(window.before, window.kernel))
    require(halves, "PyTorch pads by at most half a window")
    return window.even_padding()


def require_averageable(window: Window) -> None:
    require(not window.dilated, "PyTorch dilates only max pooling")
    narrow = all(kernel <= size for kernel, size in zip(window.kernel, window.sizes))
    require(window.rank < 3 or narrow, "PyTorch's 3-D average pooling refuses a window wider than the input")


def max_pool(x: Any, *, shapes: Any, output_shapes: Any, ceil_mode: int, **attrs: Any) -> Any:
    window = sliding(shapes, output_shapes, attrs)
    function = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[window.rank - 1]
    return function(x, window.kernel, window.strides, pool_padding(window), window.dilations, bool(ceil_mode))


def average_pool(
    x: Any, *, shapes: Any, output_shapes: Any, ceil_mode: int, count_include_pad: int, **attrs: Any
) -> Any:
    window = sliding(shapes, output_shapes, attrs)
    require_averageable(window)
    function = (F.avg_pool1d, F.avg_pool2d, F.avg_pool3d)[window.rank - 1]
    return function(x, window.kernel, window.strides, pool_padding(window), bool(ceil_mode), bool(count_include_pad))


def power_pool(
    x: Any, p: int, kernel: tuple[int, ...], strides: tuple[int, ...], ceil_mode: int = 0, signed: bool = False
) -> Any:
    require(signed or p % 2 == 0, "PyTorch's power-average pooling takes no absolute values")
    if len(kernel) == 1:
        return F.lp_pool1d(x, p, kernel[0], strides[0], bool(ceil_mode))
    return (F.lp_pool2d, F.lp_pool3d)[len(kernel) - 2](x, p, kernel, strides, bool(ceil_mode))


def lp_pool(x: Any, *, shapes: Any, output_shapes: Any, ceil_mode: int, p: int, **attrs: Any) -> Any:
    window = sliding(shapes, output_shapes, attrs)
    require_averageable(window)
    require(not window.padded, "PyTorch's power-average pooling has no padding")
    return power_pool(x, p, window.kernel, window.strides, ceil_mode)


def adaptive_average_pool(x: Any, *, output_size: tuple[int, ...]) -> Any:
    return (F.adaptive_avg_pool1d, F.adaptive_avg_pool2d, F.adaptive_avg_pool3d)[len(output_size) - 1](x, output_size)


def adaptive_max_pool(x: Any, *, output_size: tuple[int, ...]) -> Any:
    return (F.adaptive_max_pool1d, F.adaptive_max_pool2d, F.adaptive_max_pool3d)[len(output_size) - 1](x, output_size)


OPS: Table = {
    "MaxPool": max_pool,
    "AveragePool": average_pool,
    "LpPool": lp_pool,
    "GlobalMaxPool": lambda x: adaptive_max_pool(x, output_size=(1,) * (x.dim() - 2)),
    "GlobalAveragePool": lambda x: adaptive_average_pool(x, output_size=(1,) * (x.dim() - 2)),
    "GlobalLpPool": lambda x, *, shapes, p: power_pool(x, p, shapes[0][2:], shapes[0][2:]),
    "AdaptiveAveragePool": adaptive_average_pool,
    "AdaptiveMaxPool": adaptive_max_pool,
}
