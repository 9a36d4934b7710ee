"""Attention."""

from __future__ import annotations

from typing import Any

import jax

from dlconform.adapter import Table, require


def attention(
    q: Any,
    k: Any,
    v: Any,
    mask: Any,
    past_key: Any,
    past_value: Any,
    lengths: Any,
    *,
    is_causal: int,
    scale: float | None,
    left_window_size: int,
    right_window_size: int,
) -> Any:
    window = (left_window_size, right_window_size)
    require(past_key is None and past_value is None, "JAX's attention has no cache")
    require(k.shape == v.shape, "JAX's keys and values have one shape")
    require(min(window) >= 0 or max(window) < 0, "JAX's window is bounded on both sides")
    require(lengths is None or not (is_causal or max(window) >= 0), "JAX does not align queries with the last keys")
    return jax.nn.dot_product_attention(
        *(x.swapaxes(1, 2) for x in (q, k, v)),
        **({} if mask is None else {"mask" if mask.dtype == bool else "bias": mask}),
        scale=scale,
        is_causal=bool(is_causal),
        key_value_seq_lengths=None if lengths is None else lengths.astype("int32"),
        local_window_size=window if min(window) >= 0 else None,
    ).swapaxes(1, 2)


OPS: Table = {
    "Attention": attention,
    "GroupedQueryAttention": lambda q, k, v, *, is_causal, scale: jax.nn.dot_product_attention(
        q, k, v, scale=scale, is_causal=bool(is_causal)
    ),
}
