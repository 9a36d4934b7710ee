"""Operators that read or write by index."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from dlconform.adapter import Table, require

from ...axes import matches_off_axis

_SCATTERS = {
    "none": tf.tensor_scatter_nd_update,
    "add": tf.tensor_scatter_nd_add,
    "max": tf.tensor_scatter_nd_max,
    "min": tf.tensor_scatter_nd_min,
}


def gather(x: Any, indices: Any, *, axis: int, negative_indices: int) -> Any:
    return keras.ops.take(x, indices, axis) if negative_indices else tf.gather(x, indices, axis=axis)


def gather_elements(x: Any, indices: Any, *, axis: int, negative_indices: int) -> Any:
    require(matches_off_axis(x.shape, indices.shape, axis), "TensorFlow's indices span the other axes")
    return keras.ops.take_along_axis(x, indices, axis)


def scatter_nd(x: Any, indices: Any, updates: Any, *, reduction: str, unique_indices: int) -> Any:
    require(reduction in _SCATTERS, f"TensorFlow has no scatter with {reduction}")
    require(len(indices.shape) > 1, "TensorFlow's indices have at least two axes")
    return _SCATTERS[reduction](x, indices, updates)


def segment_reduce(x: Any, ids: Any, *, num_segments: int, reduction: str, sorted_indices: int) -> Any:
    name = {"add": "sum", "mul": "prod"}.get(reduction, reduction)
    if sorted_indices:
        result = getattr(tf.math, f"segment_{name}")(x, ids)
        # In a graph the count of segments is unknown, and later entries read their inputs' sizes.
        return result if tf.executing_eagerly() else tf.ensure_shape(result, (num_segments, *x.shape[1:]))
    return getattr(tf.math, f"unsorted_segment_{name}")(x, ids, num_segments)


def embedding_bag(indices: Any, weight: Any, per_sample_weights: Any, *, offsets: Any, mode: str) -> Any:
    def bags(values: Any) -> Any:
        return tf.RaggedTensor.from_row_starts(values, offsets) if offsets else tf.RaggedTensor.from_tensor(values)

    require(mode != "max", "TensorFlow has no maximum over a bag")
    require(not offsets or offsets[-1] < indices.shape[0], "TensorFlow's bags are not empty")
    factors = None if per_sample_weights is None else bags(per_sample_weights)
    return tf.nn.embedding_lookup_sparse(weight, bags(indices), factors, combiner=mode)


def compress(x: Any, condition: Any, *, axis: Any) -> Any:
    if axis is None:
        return tf.boolean_mask(x, tf.reshape(condition, x.shape))
    return tf.boolean_mask(x, condition, axis % len(x.shape))


OPS: Table = {
    "Gather": gather,
    "GatherElements": gather_elements,
    "GatherND": lambda x, indices, *, batch_dims: tf.gather_nd(x, indices, batch_dims),
    "ScatterND": scatter_nd,
    "SegmentReduce": segment_reduce,
    "Embedding": lambda indices, weight: tf.nn.embedding_lookup(weight, indices),
    "EmbeddingBag": embedding_bag,
    "Compress": compress,
}
