"""Attention."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from dlconform.adapter import Table, require


def swap_heads(x: Any) -> Any:
    return tf.transpose(x, (0, 2, 1, 3))


def attention(q: Any, k: Any, v: Any, mask: Any, *, is_causal: int, scale: float | None) -> Any:
    require(k.shape == v.shape, "Keras's keys and values have one shape")
    masks = {} if mask is None else {"mask" if mask.dtype == tf.bool else "bias": mask}
    q, k, v = map(swap_heads, (q, k, v))
    return swap_heads(keras.ops.dot_product_attention(q, k, v, scale=scale, is_causal=bool(is_causal), **masks))


OPS: Table = {
    "Attention": attention,
    "GroupedQueryAttention": lambda q, k, v, *, is_causal, scale: keras.ops.dot_product_attention(
        q, k, v, scale=scale, is_causal=bool(is_causal)
    ),
}
