"""Convolution and its transpose."""

from __future__ import annotations

from typing import Any

import torch.nn.functional as F

from dlconform.adapter import Table, require

from ...geometry import patch_options, sliding


def conv(x: Any, w: Any, b: Any, *, shapes: Any, output_shapes: Any, group: int, **attrs: Any) -> Any:
    window = sliding(shapes, output_shapes, attrs)
    same = window.before != window.after and max(window.strides) == 1 and window.padding_name == "SAME"
    function = (F.conv1d, F.conv2d, F.conv3d)[window.rank - 1]
    return function(x, w, b, window.strides, "same" if same else window.even_padding(), window.dilations, group)


def conv_transpose(x: Any, w: Any, b: Any, *, shapes: Any, output_shapes: Any, group: int, **attrs: Any) -> Any:
    window = sliding(shapes, output_shapes, attrs, transposed=True)
    function = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[window.rank - 1]
    return function(x, w, b, window.strides, window.before, window.output_padding(), group, window.dilations)


def col2im(x: Any, *, image_shape: Any, block_shape: Any, dilations: Any, pads: Any, strides: Any) -> Any:
    require(len(image_shape) == 2, "the framework folds 2-D images")
    return F.fold(x, image_shape, block_shape, *patch_options(dilations, pads, strides))


OPS: Table = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Im2Col": lambda x, *, kernel_shape, dilations, pads, strides: F.unfold(
        x, kernel_shape, *patch_options(dilations, pads, strides)
    ),
    "Col2Im": col2im,
}
