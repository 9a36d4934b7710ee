"""Convolution and its transpose."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from dlconform.adapter import Table, require

from ...geometry import patch_options, sliding
from .channels import channels_first, channels_last, padding_of


def filters_last(w: Any) -> Any:
    return tf.transpose(w, [*range(2, len(w.shape)), 1, 0])


def conv(x: Any, w: Any, b: Any, *, shapes: Any, output_shapes: Any, group: int, **attrs: Any) -> Any:
    window = sliding(shapes, output_shapes, attrs)
    images, filters, padding = channels_last(x), filters_last(w), padding_of(window)
    strided_and_dilated = window.dilated and max(window.strides) > 1
    if window.rank != 2:
        require(not strided_and_dilated, "TensorFlow combines strides and dilations only in 2-D")
        y = tf.nn.convolution(images, filters, window.strides, padding, dilations=window.dilations)
    elif 1 < group == shapes[0][1] and len(set(window.strides)) == 1 and not strided_and_dilated:
        filters = tf.reshape(filters, (*window.kernel, group, -1))
        y = tf.nn.depthwise_conv2d(images, filters, [1, *window.strides, 1], padding, dilations=window.dilations)
    else:
        y = tf.nn.conv2d(images, filters, window.strides, padding, dilations=window.dilations)
    return channels_first(y if b is None else tf.nn.bias_add(y, b))


def conv_transpose(x: Any, w: Any, b: Any, *, shapes: Any, output_shapes: Any, group: int, **attrs: Any) -> Any:
    require(group == 1, "TensorFlow's transposed convolution has no groups")
    window = sliding(shapes, output_shapes, attrs, transposed=True)
    function = (tf.nn.conv1d_transpose, tf.nn.conv2d_transpose, tf.nn.conv3d_transpose)[window.rank - 1]
    shape = [output_shapes[0][0], *window.sizes, output_shapes[0][1]]
    y = function(
        channels_last(x), filters_last(w), shape, window.strides, padding_of(window), dilations=window.dilations
    )
    return channels_first(y if b is None else tf.nn.bias_add(y, b))


OPS: Table = {
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Im2Col": lambda x, *, kernel_shape, dilations, pads, strides: keras.ops.unfold(
        x, kernel_shape, *patch_options(dilations, pads, strides)
    ),
}
