"""Operators that give indices, or that mark and count them."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from dlconform.adapter import Table


def index_of(best: Any) -> Any:
    def entry(x: Any, *, axis: int | None, keepdims: int, output_shapes: Any) -> Any:
        index = best(tf.reshape(x, [-1]), 0) if axis is None else best(x, axis)
        return tf.reshape(index, output_shapes[0]) if keepdims else index

    return entry


def search_sorted(boundaries: Any, x: Any, *, shapes: Any, side: str) -> Any:
    return tf.reshape(tf.searchsorted(boundaries, tf.reshape(x, [-1]), side), shapes[1])


def one_hot(indices: Any, *, shapes: Any, depth: int, axis: int, to: str) -> Any:
    on, off = (True, False) if to == "bool" else (None, None)
    return tf.one_hot(indices, depth, on, off, axis if axis == -1 else axis % (len(shapes[0]) + 1), to)


OPS: Table = {
    "ArgMax": index_of(tf.argmax),
    "ArgMin": index_of(tf.argmin),
    "ArgSort": lambda x, *, axis, descending: tf.argsort(x, axis, "DESCENDING" if descending else "ASCENDING", True),
    "SearchSorted": search_sorted,
    "IsIn": lambda x, members: keras.ops.isin(x, members),
    "OneHot": one_hot,
    "Bincount": lambda indices, *, length: tf.math.bincount(indices, minlength=length, maxlength=length),
}
