"""Normalization layers."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from dlconform.adapter import Table, require

from .channels import channels_first, channels_last
from .layers import built


def batch_norm(
    x: Any, scale: Any, bias: Any, mean: Any, var: Any, *, dtype: str, epsilon: float, momentum: float, training: bool
) -> Any:
    images, own_statistics = channels_last(x), training or mean is None or var is None
    if own_statistics:
        mean = var = None
    # The fused kernel takes float32 weights whatever the input, and both of them.
    if dtype == "float32" and len(x.shape) in (4, 5) and scale is not None and bias is not None:
        layout = "NHWC" if len(x.shape) == 4 else "NDHWC"
        fused = tf.compat.v1.nn.fused_batch_norm(images, scale, bias, mean, var, epsilon, layout, own_statistics)
        return channels_first(fused[0])
    if own_statistics:
        mean, var = tf.nn.moments(images, list(range(len(x.shape) - 1)))
    return channels_first(tf.nn.batch_normalization(images, mean, var, bias, scale, epsilon))


def group_norm(x: Any, scale: Any, bias: Any, *, dtype: str, num_groups: int, epsilon: float) -> Any:
    options = {"epsilon": epsilon, "center": bias is not None, "scale": scale is not None, "dtype": dtype}
    layer = built(keras.layers.GroupNormalization, tuple(x.shape), num_groups, axis=1, **options)
    return layer.stateless_call([weight for weight in (scale, bias) if weight is not None], [], x)[0]


def lrn(x: Any, *, size: int, alpha: float, beta: float, bias: float) -> Any:
    require(len(x.shape) == 4 and size % 2 == 1, "TensorFlow's LRN takes 2-D images and an odd window")
    require(x.shape[1] <= 2**14, "TensorFlow's LRN builds a matrix of channels by channels, of more than 1 GB here")
    return channels_first(tf.nn.local_response_normalization(channels_last(x), size // 2, bias, alpha / size, beta))


OPS: Table = {
    "BatchNormalization": batch_norm,
    "InstanceNormalization": lambda x, scale, bias, *, dtype, epsilon: group_norm(
        x, scale, bias, dtype=dtype, num_groups=-1, epsilon=epsilon
    ),
    "GroupNormalization": group_norm,
    "LayerNormalization": lambda x, scale, bias, *, axis, epsilon: keras.ops.layer_normalization(
        x, scale, bias, list(range(len(x.shape))[axis:]), epsilon
    ),
    "RMSNormalization": lambda x, scale, *, axis, epsilon: keras.ops.rms_normalization(
        x, scale, list(range(len(x.shape))[axis:]), epsilon
    ),
    "LpNormalization": lambda x, *, axis, p: (
        tf.math.l2_normalize(x, axis) if p == 2 else tf.linalg.normalize(x, p, axis)[0]
    ),
    "LRN": lrn,
}
