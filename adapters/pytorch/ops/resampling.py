"""Resizing, sampling at given points, and padding."""

from __future__ import annotations

from typing import Any

import torch.nn.functional as F

from dlconform.adapter import Table, require

from ...geometry import fits, pad_margins, resizing


def resize(x: Any, *, shapes: Any, output_shapes: Any, **attrs: Any) -> Any:
    plan = resizing(shapes, output_shapes, attrs)
    rank, corners = len(plan.sizes), plan.coordinates == "align_corners"
    sizes = None if plan.scales else plan.sizes
    if plan.method == "nearest":
        require(not corners, "PyTorch aligns corners only when it interpolates")
        return F.interpolate(x, sizes, plan.scales, "nearest" if plan.coordinates == "asymmetric" else "nearest-exact")
    require(plan.coordinates != "asymmetric", "PyTorch has asymmetric coordinates only for nearest")
    require(rank == 2 or (plan.method == "linear" and not plan.antialias), "PyTorch has this filter only in 2-D")
    require(plan.method != "keys" or plan.antialias, "PyTorch's cubic kernel has a = -0.5 only when antialiasing")
    mode = ("linear", "bilinear", "trilinear")[rank - 1] if plan.method == "linear" else "bicubic"
    return F.interpolate(x, sizes, plan.scales, mode, corners, antialias=plan.antialias)


def grid_sample(x: Any, grid: Any, *, align_corners: int, mode: str, padding_mode: str) -> Any:
    require(x.dim() == 4 or (x.dim() == 5 and mode != "cubic"), "PyTorch samples in 2-D, and except for cubic in 3-D")
    name = {"linear": "bilinear", "cubic": "bicubic", "nearest": "nearest"}[mode]
    return F.grid_sample(x, grid, name, padding_mode, bool(align_corners))


def pad(x: Any, *, shapes: Any, pads: Any, axes: Any, mode: str, value: float | None) -> Any:
    """PyTorch's fill value is a Python number, so it cannot be an input."""
    shape = shapes[0]
    margins = pad_margins(len(shape), pads, axes)
    require(mode != "symmetric", "PyTorch has no symmetric padding")
    if mode != "constant":
        require(
            3 <= len(shape) <= 5 and not any(margins[0] + margins[1]), "PyTorch pads only spatial axes in this mode"
        )
        require(
            mode == "edge" or fits(shape, margins, int(mode == "reflect")), "PyTorch repeats the input at most once"
        )
        margins = margins[2:]
    name = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    widths = [width for margin in margins[::-1] for width in margin]
    return F.pad(x, widths, name) if value is None else F.pad(x, widths, name, value)


OPS: Table = {"Resize": resize, "GridSample": grid_sample, "Pad": pad}
