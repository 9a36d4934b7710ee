"""Attention."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
import torch.onnx.ops

from dlconform.adapter import Table, require


def attention(q: Any, k: Any, v: Any, mask: Any, *, is_causal: int, scale: float | None) -> Any:
    require(mask is None or not is_causal, "PyTorch's attention is either masked or causal")
    grouped = q.shape[1] != k.shape[1]
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=bool(is_causal), scale=scale, enable_gqa=grouped)


def grouped_query_attention(q: Any, k: Any, v: Any, *, is_causal: int, scale: float | None) -> Any:
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    return attention(q, k, v, None, is_causal=is_causal, scale=scale).transpose(1, 2)


def rotary_embedding(*inputs: Any, interleaved: int, num_heads: int, rotary_embedding_dim: int) -> Any:
    # Dynamo refuses to trace the public function, which only calls this operator.
    function = (
        torch.ops.onnx.RotaryEmbedding.opset23 if torch.compiler.is_compiling() else torch.onnx.ops.rotary_embedding
    )
    return function(
        *inputs, interleaved=bool(interleaved), num_heads=num_heads, rotary_embedding_dim=rotary_embedding_dim
    )


OPS: Table = {
    "Attention": attention,
    "GroupedQueryAttention": grouped_query_attention,
    "RotaryEmbedding": rotary_embedding,
}
