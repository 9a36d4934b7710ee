"""Convolution and its transpose."""

from __future__ import annotations

from typing import Any

from jax import lax

from dlconform.adapter import Table, require

from ...geometry import pad_margins, sliding
from .channels import per_channel


def conv(x: Any, w: Any, b: Any, *, shapes: Any, output_shapes: Any, group: int, **attrs: Any) -> Any:
    window = sliding(shapes, output_shapes, attrs)
    y = lax.conv_general_dilated(
        x, w, window.strides, window.margins, None, window.dilations, feature_group_count=group
    )
    return y if b is None else y + per_channel(b, y)


def conv_transpose(x: Any, w: Any, b: Any, *, shapes: Any, output_shapes: Any, group: int, **attrs: Any) -> Any:
    require(group == 1, "JAX's transposed convolution has no groups")
    window = sliding(shapes, output_shapes, attrs, transposed=True)
    spans = [(kernel - 1) * dilation for kernel, dilation in zip(window.kernel, window.dilations)]
    # Explicit padding is that of the input after spreading it by the strides.
    padding = [(span - before, span - reach) for span, before, reach in zip(spans, window.before, window.reach)]
    spatial = "DHW"[-window.rank :]
    layouts = ("NC" + spatial, "OI" + spatial, "NC" + spatial)
    y = lax.conv_transpose(x, w, window.strides, padding, window.dilations, layouts, transpose_kernel=True)
    return y if b is None else y + per_channel(b, y)


def im2col(x: Any, *, output_shapes: Any, kernel_shape: Any, dilations: Any, pads: Any, strides: Any) -> Any:
    margins = pad_margins(x.ndim - 2, pads or (), None)
    patches = lax.conv_general_dilated_patches(
        x, kernel_shape, strides or (1,) * len(margins), margins, None, dilations
    )
    return patches.reshape(output_shapes[0])


OPS: Table = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Im2Col": im2col,
}
