"""Kernels that are chosen by size: aligned widths, their neighbours, and long axes."""

from collections.abc import Callable
from typing import Any

import torch

from . import Fault, in_kernel

_ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"


def spoiled(when: Callable[..., Any], change: Callable[[Any], Any]) -> Callable[..., Any]:
    """A kernel whose first result is changed for some arguments."""

    def wrong(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        result = kernel(*args, **kwargs)
        if not when(*args):
            return result
        if isinstance(result, torch.Tensor):
            return change(result)
        return (result[0] if result[0] is None else change(result[0]), *result[1:])

    return wrong


def last_lost(y: Any) -> Any:
    y = y.clone(memory_format=torch.contiguous_format)
    y.view(-1)[-1:] = 0
    return y


def slightly_off(y: Any) -> Any:
    return y * (1.002 if y.dtype in (torch.float32, torch.float64) else 1.05)


def beyond(limit: int) -> Callable[[Any], Any]:
    """What a launch grid that ends at `limit` leaves unwritten, along whichever axis is longer."""

    def change(y: Any) -> Any:
        y = y.clone()
        for axis in (axis for axis, size in enumerate(y.shape) if size > limit):
            y.narrow(axis, limit, y.shape[axis] - limit).zero_()
        return y

    return change


def first_stage_only(limit: int) -> Callable[..., Any]:
    """A reduction that forgets the terms past `limit`."""

    def wrong(kernel: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        return kernel(beyond(limit)(x), *args, **kwargs)

    return wrong


def _is_half(x: Any) -> bool:
    return x.dtype in (torch.float16, torch.bfloat16)


def _sum_in_half(kernel: Any, x: Any, axes: Any = None, *args: Any, **kwargs: Any) -> Any:
    right = kernel(x, axes, *args, **kwargs) if axes else kernel(x, **kwargs)
    if not (_is_half(x) and axes and len(axes) == 1 and x.shape[axes[0]] >= 256):
        return right
    total = torch.zeros_like(x.select(axes[0], 0))
    for term in x.unbind(axes[0]):
        total += term
    return total.reshape(right.shape)


_ALIGNED = (
    (
        "MatMul",
        "mm",
        "all sizes are multiples of 64",
        lambda a, b: all(n and n % 64 == 0 for n in (*a.shape, *b.shape)),
    ),
    ("MatMul", "mm", "half tiles", lambda a, b: _is_half(a) and all(n and n % 16 == 0 for n in (*a.shape, *b.shape))),
    ("MatMul", "bmm", "one row past a tile", lambda a, b: a.shape[1] % 128 == 1 and a.shape[1] > 1),
    ("Gemm", "addmm", "one token", lambda c, a, b: a.shape[0] == 1 and a.shape[1] >= 512),
    ("Conv", "convolution", "64 channels", lambda x, w, *rest: min(w.shape[:2]) >= 64 and w.shape[2] == 3),
    ("Conv", "convolution_backward", "64 channels", lambda g, x, w, *rest: min(w.shape[:2]) >= 64 and _is_half(w)),
    ("ConvTranspose", "convolution", "128 channels", lambda x, w, *rest: w.shape[0] >= 128 and w.shape[1] >= 32),
    ("Attention", _ATTENTION, "heads of 64", lambda q, k, *rest: q.shape[3] == 64 and k.shape[2] > 256),
    ("Attention", f"{_ATTENTION}_backward", "heads of 128", lambda g, q, *rest: q.shape[3] == 128 and _is_half(q)),
    ("Softmax", "_softmax", "one short of 128", lambda x, axis, *rest: x.shape[axis] == 127),
    ("LayerNormalization", "native_layer_norm", "rows of 4,096", lambda x, *rest: x.shape[-1] >= 4096),
    ("Gelu", "gelu", "aligned half rows", lambda x, *rest: _is_half(x) and x.dim() and x.shape[-1] % 128 == 0),
)
_GRIDS = (
    ("Softmax", "_softmax"),
    ("LogSoftmax", "_log_softmax_backward_data"),
    ("LayerNormalization", "native_layer_norm"),
    ("BatchNormalization", "native_batch_norm_backward"),
    ("MaxPool", "max_pool2d_with_indices"),
    ("AveragePool", "avg_pool2d_backward"),
    ("Conv", "convolution"),
    ("Embedding", "embedding_dense_backward"),
    ("ScatterElements", "scatter scatter_add scatter_reduce"),
    ("Sort", "sort"),
    ("Resize", "upsample_bilinear2d"),
    ("Tanh", "tanh_backward"),
)
_STAGES = (("ReduceSum", "sum"), ("ReduceL2", "linalg_vector_norm"), ("CumSum", "cumsum"), ("MatMul", "mm"))

FAULTS = [
    *(
        Fault("aligned sizes", op, f"{words}: {change.__name__}", in_kernel(kernel, spoiled(when, change)))
        for op, kernel, words, when in _ALIGNED
        for change in (last_lost, slightly_off)
    ),
    Fault("aligned sizes", "ReduceSum", "a half accumulator", in_kernel("sum", _sum_in_half)),
    *(
        Fault(
            "long axes", op, f"{kernel} ends at 65,535", in_kernel(kernel, spoiled(lambda *args: True, beyond(65535)))
        )
        for op, kernel in _GRIDS
    ),
    *(
        Fault("long axes", op, f"terms past {limit:,} are lost", in_kernel(kernel, first_stage_only(limit)))
        for op, kernel in _STAGES
        for limit in (2**16, 2**20)
    ),
]
