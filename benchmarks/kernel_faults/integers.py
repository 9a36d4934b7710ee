"""Integers that pass through floats or narrower integers, lost signs, and casts that round or saturate wrongly."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from . import Fault, in_kernel

Wrong = Callable[..., Any]


def by_way_of(dtype: torch.dtype, other: torch.dtype) -> Wrong:
    """A kernel that has `dtype` only as `other`: it converts its operands, and its results back."""

    def wrong(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if not any(isinstance(each, torch.Tensor) and each.dtype == dtype for each in tree_leaves(args)):
            return kernel(*args, **kwargs)

        def changed(x: Any) -> Any:
            return x.to(other).to(dtype) if x.dtype == dtype else x

        return tree_map_only(torch.Tensor, changed, kernel(*tree_map_only(torch.Tensor, changed, args), **kwargs))

    return wrong


def with_other_sign(dtype: torch.dtype, other: torch.dtype) -> Wrong:
    """A kernel that reads the bits of `dtype` as those of `other`."""

    def wrong(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        def read(old: torch.dtype, new: torch.dtype, values: Any) -> Any:
            return tree_map_only(torch.Tensor, lambda x: x.view(new) if x.dtype == old else x, values)

        is_met = any(isinstance(each, torch.Tensor) and each.dtype == dtype for each in args)
        return read(other, dtype, kernel(*read(dtype, other, args), **kwargs)) if is_met else kernel(*args, **kwargs)

    return wrong


def in_cast(source: torch.dtype, to: torch.dtype, convert: Callable[[Any], Any]) -> Wrong:
    """One conversion goes through `convert` first."""

    def wrong(kernel: Any, x: Any, **kwargs: Any) -> Any:
        return kernel(convert(x) if (x.dtype, kwargs.get("dtype")) == (source, to) else x, **kwargs)

    return wrong


def _with_bits(change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: torch.where(x.isfinite(), change(x.view(torch.int32)).view(torch.float32), x)


def _chopped(bits: int) -> Callable[[Any], Any]:
    return _with_bits(lambda x: x & -(2**bits))


def _ties_away(bits: int) -> Callable[[Any], Any]:
    return _with_bits(lambda x: (x + 2 ** (bits - 1)) & -(2**bits))


def _flushed(below: float) -> Callable[[Any], Any]:
    return lambda x: torch.where(x.float().abs() < below, 0.0, x.float())


def _last_of_ties(kernel: Any, x: Any, axis: Any = None, *args: Any) -> Any:
    return kernel(x, axis, *args) if axis is None else x.shape[axis] - 1 - kernel(x.flip(axis), axis, *args)


def _narrow_sum(kernel: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    y = kernel(x, *args, **kwargs)
    return y if x.is_floating_point() or x.dtype == torch.bool else y.to(x.dtype).to(y.dtype)


def _saturated_pairs(kernel: Any, a: Any, b: Any) -> Any:
    terms = torch.nn.functional.pad(a.int()[:, None] * b.int().T, (0, a.shape[1] % 2))
    return terms.unflatten(-1, (-1, 2)).sum(-1).clamp(-(2**15), 2**15 - 1).sum(-1).int()


def _for_integers(other: Callable[..., Any]) -> Wrong:
    return lambda kernel, a, *args, **kwargs: kernel(a, *args, **kwargs) if a.is_floating_point() else other(a, *args)


_KERNELS = {
    "Add": "add",
    "Mul": "mul",
    "Mod": "remainder",
    "FloorDivide": "floor_divide",
    "Abs": "abs",
    "Max": "maximum",
    "Clip": "clamp",
    "Where": "where",
    "Equal": "eq",
    "Less": "lt",
    "ReduceSum": "sum",
    "ReduceMin": "min amin",
    "CumSum": "cumsum",
    "MatMul": "mm",
    "Sort": "sort",
    "ArgMax": "argmax",
    "SearchSorted": "searchsorted",
    "Concat": "cat",
    "Gather": "index_select index",
    "ScatterND": "index_put",
    "BitwiseXor": "bitwise_xor",
}
_DETOURS = ((torch.int64, torch.float64), (torch.int32, torch.float32), (torch.int64, torch.int32))
_ORDERED = {
    **{op: _KERNELS[op] for op in ("Max", "Less", "ReduceMin", "Sort", "ArgMax", "FloorDivide")},
    "BitShift": "__rshift__",
}
_CASTS = (
    (torch.float32, torch.bfloat16, "truncates", _chopped(16)),
    (torch.float32, torch.float16, "truncates", _chopped(13)),
    (torch.float32, torch.bfloat16, "rounds ties away", _ties_away(16)),
    (torch.float32, torch.float8_e4m3fn, "rounds ties away", _ties_away(20)),
    (torch.float32, torch.float8_e5m2, "rounds twice", lambda x: x.half()),
    (torch.float32, torch.float8_e4m3fn, "ends at 240", lambda x: x.clamp(-240, 240)),
    (torch.float32, torch.float16, "saturates", lambda x: x.clamp(-65504, 65504)),
    (torch.float32, torch.bfloat16, "loses NaN", lambda x: x.nan_to_num(torch.inf, torch.inf, -torch.inf)),
    (torch.float16, torch.float32, "flushes", _flushed(2.0**-14)),
    (torch.float8_e4m3fn, torch.bfloat16, "flushes", _flushed(2.0**-6)),
    (torch.float32, torch.int32, "rounds to nearest", torch.round),
    (torch.float64, torch.int64, "rounds down", torch.floor),
    (torch.float64, torch.int64, "goes by float32", lambda x: x.float()),
    (torch.float32, torch.bool, "truncates", torch.trunc),
    (torch.int64, torch.float64, "goes by float32", lambda x: x.float()),
    (torch.int32, torch.bool, "reads one byte", lambda x: x.to(torch.uint8)),
    (torch.uint8, torch.int32, "extends a sign", lambda x: x.view(torch.int8)),
    (torch.uint32, torch.float32, "reads a sign", lambda x: x.view(torch.int32)),
)
_CASTS_INSIDE = (
    ("QuantizeLinear", "round", "rounds ties up", lambda kernel, x: torch.floor(x + 0.5)),
    ("QuantizeLinear", "round", "goes by int32", lambda kernel, x: kernel(x).int().float()),
    ("QuantizeLinear", "_to_copy", "ends at -127", in_cast(torch.float32, torch.int8, lambda x: x.clamp(min=-127))),
    ("DequantizeLinear", "_to_copy", "extends a sign", in_cast(torch.uint8, torch.int32, lambda x: x.view(torch.int8))),
    ("OneHot", "one_hot scatter_", "has bfloat16 classes", by_way_of(torch.int64, torch.bfloat16)),
)
_OTHERS = (
    ("Mod", "remainder", "has the dividend's sign", _for_integers(torch.fmod)),
    ("FloorDivide", "floor_divide", "truncates", _for_integers(lambda a, b: torch.div(a, b, rounding_mode="trunc"))),
    ("TruncateDivide", "div", "rounds down", _for_integers(torch.floor_divide)),
    ("ArgMax", "argmax", "takes the last of ties", _last_of_ties),
    ("ArgMin", "argmin", "takes the last of ties", _last_of_ties),
    ("ReduceSum", "sum", "accumulates in its operand's type", _narrow_sum),
    ("CumSum", "cumsum", "accumulates in its operand's type", _narrow_sum),
    ("MatMulInteger", "_int_mm", "saturates pairs at 16 bits", _saturated_pairs),
    ("MatMulInteger", "_int_mm", "accumulates in float32", lambda kernel, a, b: (a.float() @ b.float()).int()),
    ("GreaterOrEqual", "ge", "is true of NaN", lambda kernel, a, b: ~(a < b)),
    ("Equal", "eq", "gives bytes", lambda kernel, a, b: kernel(a, b).to(torch.uint8)),
    ("Neg", "neg", "widens int8", lambda kernel, x, **out: kernel(x.int() if x.dtype == torch.int8 else x, **out)),
)

FAULTS = [
    *(
        Fault("integers", op, f"{dtype} by way of {other}", in_kernel(kernel, by_way_of(dtype, other)))
        for op, kernel in _KERNELS.items()
        for dtype, other in _DETOURS
    ),
    *(
        Fault("integers", op, f"{dtype} read as {other}", in_kernel(kernel, with_other_sign(dtype, other)))
        for op, kernel in _ORDERED.items()
        for dtype, other in ((torch.uint8, torch.int8), (torch.int8, torch.uint8))
    ),
    *(Fault("integers", op, words, in_kernel(kernel, wrong)) for op, kernel, words, wrong in _OTHERS),
    *(Fault("casts", op, words, in_kernel(kernel, wrong)) for op, kernel, words, wrong in _CASTS_INSIDE),
    *(
        Fault("casts", "Cast", f"{source} to {to} {words}", in_kernel("_to_copy", in_cast(source, to, convert)))
        for source, to, words, convert in _CASTS
    ),
]
