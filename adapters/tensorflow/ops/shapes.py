"""Operators that rearrange values."""

from __future__ import annotations

import math
from typing import Any

import keras
import tensorflow as tf

from dlconform.adapter import Table, require

from ...axes import ascending, new_shape, slices
from .channels import channels_first, channels_last


def unsqueeze(x: Any, *, axes: Any) -> Any:
    for axis in axes if len(axes) == 1 else ascending(axes, len(x.shape) + len(axes)):
        x = tf.expand_dims(x, axis)
    return x


def split(x: Any, *, axis: int, split: Any, num_outputs: int) -> Any:
    require(bool(split) or x.shape[axis] % num_outputs == 0, "TensorFlow splits by a count only evenly")
    return tf.split(x, list(split) if split else num_outputs, axis)


def trilu(x: Any, *, k: int, upper: int) -> Any:
    if upper:
        return tf.linalg.band_part(x, -k, -1) if 0 <= -k <= x.shape[-2] else keras.ops.triu(x, k)
    return tf.linalg.band_part(x, -1, k) if 0 <= k <= x.shape[-1] else keras.ops.tril(x, k)


def diagonal(x: Any, *, offset: int, axis1: int, axis2: int) -> Any:
    if (axis1, axis2) == (-2, -1) and -x.shape[-2] < offset < x.shape[-1]:
        return tf.linalg.diag_part(x, k=offset)
    return keras.ops.diagonal(x, offset, axis1, axis2)


def depth_to_space(x: Any, *, blocksize: int) -> Any:
    require(blocksize > 1, "TensorFlow's blocks have a size of at least 2")
    return channels_first(tf.nn.depth_to_space(channels_last(x), blocksize))


def space_to_depth(x: Any, *, blocksize: int) -> Any:
    require(blocksize > 1, "TensorFlow's blocks have a size of at least 2")
    return channels_first(tf.nn.space_to_depth(channels_last(x), blocksize))


def reverse_sequence(x: Any, lengths: Any, *, batch_axis: int, time_axis: int) -> Any:
    return tf.reverse_sequence(x, lengths, time_axis, batch_axis)


OPS: Table = {
    "Reshape": lambda x, *, shapes, shape, allowzero: tf.reshape(x, new_shape(shapes[0], shape, allowzero)),
    "Flatten": lambda x, *, axis: tf.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))),
    "Transpose": lambda x, *, perm: tf.transpose(x, perm),
    "Squeeze": lambda x, *, axes: tf.squeeze(x, axes),
    "Unsqueeze": unsqueeze,
    "Expand": lambda x, *, shape, output_shapes: tf.broadcast_to(x, output_shapes[0]),
    "Tile": lambda x, *, repeats: tf.tile(x, repeats),
    "Repeat": lambda x, *, repeats, axis: tf.repeat(x, repeats, axis),
    "Concat": lambda *parts, axis: tf.concat(list(parts), axis),
    "Stack": lambda *parts, axis: tf.stack(parts, axis),
    "Split": split,
    "Slice": lambda x, *, shapes, starts, ends, axes, steps: x[slices(shapes[0], starts, ends, axes, steps)],
    "Flip": lambda x, *, axes: tf.reverse(x, tf.constant(axes, tf.int32)),
    "Roll": lambda x, *, shifts, axes: tf.roll(x, shifts, axes) if axes else keras.ops.roll(x, shifts[0]),
    "Trilu": trilu,
    "Diagonal": diagonal,
    "DiagEmbed": lambda x, *, offset: tf.linalg.diag(x, k=offset),
    "DepthToSpace": depth_to_space,
    "SpaceToDepth": space_to_depth,
    "ReverseSequence": reverse_sequence,
}
