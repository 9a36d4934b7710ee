"""Other ways to write an operator, which run other code, and PyTorch's own meanings that ONNX lacks."""

from __future__ import annotations

from typing import Any, Callable

import torch
import torch.nn.functional as F

from dlconform.adapter import Table, implying, require

from ...geometry import sliding
from .pooling import pool_padding, power_pool, require_averageable

# On a CPU these loop over the plain kernels. An accelerator has others for them.
_FOREACH = ("Abs", "Neg", "Sqrt", "Rsqrt", "Reciprocal", "Exp", "Log", "Tanh", "Sigmoid", "Sign")


def foreach(name: str) -> Callable[..., Any]:
    return lambda *inputs: getattr(torch, f"_foreach_{name}")(*([x] for x in inputs))[0]


def with_mean(function: Any) -> Callable[..., Any]:
    return lambda x, *, axes, keepdims, correction: function(
        x, axes or None, correction=correction, keepdim=bool(keepdims)
    )[0]


def skipping_nan(function: Any) -> Callable[..., Any]:
    return lambda x, *, axes, keepdims: function(x, axes or None, bool(keepdims))


def unfused_attention(q: Any, k: Any, v: Any, mask: Any, *, is_causal: int, scale: float | None) -> Any:
    require(mask is None or not is_causal, "PyTorch's attention is either masked or causal")
    function = torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH)(F.scaled_dot_product_attention)
    return function(q, k, v, mask, is_causal=bool(is_causal), scale=scale, enable_gqa=q.shape[1] != k.shape[1])


def max_pool_with_indices(x: Any, *, shapes: Any, output_shapes: Any, ceil_mode: int, **attrs: Any) -> Any:
    window = sliding(shapes, output_shapes, attrs)
    function = (F.max_pool1d, F.max_pool2d, F.max_pool3d)[window.rank - 1]
    return function(x, window.kernel, window.strides, pool_padding(window), window.dilations, bool(ceil_mode), True)[0]


def pool_with_divisor(x: Any, *, shapes: Any, output_shapes: Any, ceil_mode: int, **attrs: Any) -> Any:
    window = sliding(shapes, output_shapes, attrs)
    require_averageable(window)
    require(window.rank > 1, "PyTorch's 1-D pooling takes no divisor")
    function = (F.avg_pool2d, F.avg_pool3d)[window.rank - 2]
    return function(x, window.kernel, window.strides, pool_padding(window), bool(ceil_mode), divisor_override=3)


def lower_median(x: Any, *, axis: int | None, keepdims: int) -> Any:
    require(axis is not None or not keepdims, "PyTorch's median of everything is a scalar")
    return torch.median(x) if axis is None else torch.median(x, axis, bool(keepdims)).values


def signed_power_pool(x: Any, *, shapes: Any, output_shapes: Any, ceil_mode: int, **attrs: Any) -> Any:
    window = sliding(shapes, output_shapes, attrs)
    require_averageable(window)
    require(not window.padded, "PyTorch's power-average pooling has no padding")
    return power_pool(x, 1, window.kernel, window.strides, ceil_mode, signed=True)


OPS: Table = {
    **{f"{op}:foreach": foreach(op.lower()) for op in (*_FOREACH, "Mul", "Div", "Lerp")},
    "Add:foreach": lambda a, b, *, alpha: torch._foreach_add([a], [b], alpha=alpha)[0],
    "Sub:reversed": lambda a, b, *, alpha: torch.rsub(b, a, alpha=alpha),
    "Max:nan-skipping": lambda a, b: torch.fmax(a, b),
    "Min:nan-skipping": lambda a, b: torch.fmin(a, b),
    "Relu:clamp": lambda x: torch.clamp_min(x, 0),
    "HardTanh:clamp": lambda x, *, min_val, max_val: torch.clamp(x, min_val, max_val),
    "Digamma:polygamma": lambda x: torch.polygamma(0, x),
    "ReduceSum:nan-skipping": skipping_nan(torch.nansum),
    "ReduceMean:nan-skipping": skipping_nan(torch.nanmean),
    "ReduceVariance:with-mean": with_mean(torch.var_mean),
    "ReduceStd:with-mean": with_mean(torch.std_mean),
    "Sort:stable": lambda x, *, axis, descending: torch.sort(x, stable=True, dim=axis, descending=bool(descending))[0],
    "Attention:math": unfused_attention,
    "MaxPool:with-indices": max_pool_with_indices,
    # These have no equal in ONNX.
    "AveragePool:divisor": implying(pool_with_divisor, divisor=3),
    "LpPool:signed": implying(signed_power_pool, p=1, signed=1),
    "Median:lower": implying(lower_median, interpolation="lower"),
    "LRN:even": implying(
        lambda x, *, size, alpha, beta, bias: F.local_response_norm(x, size, alpha, beta, bias), longer_before=1
    ),
    "Split:balanced": implying(lambda x, *, axis, num_outputs: x.tensor_split(num_outputs, axis), balanced=1),
    "CosineEmbeddingLoss:epsilon": implying(
        lambda x, y, target, *, reduction, margin: F.cosine_embedding_loss(x, y, target, margin, reduction=reduction),
        epsilon=1e-12,
    ),
}
