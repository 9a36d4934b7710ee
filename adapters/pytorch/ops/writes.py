"""The in-place and `out=` forms. An `out=` entry takes the destination before the inputs."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from dlconform.adapter import Table, require

from .indexing import REDUCTIONS

# The operators without attributes that have both `torch.NAME(..., out=)` and `Tensor.NAME_`.
_SAME_NAME = (
    *("Neg", "Abs", "Sign", "Floor", "Ceil", "Round", "Square", "Reciprocal", "Sqrt", "Rsqrt", "Exp", "Exp2", "Expm1"),
    *("Log", "Log2", "Log10", "Log1p", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh"),
    *("Acosh", "Atanh", "Erf", "Erfc", "Erfinv", "Lgamma", "Digamma", "Sinc", "Sigmoid"),
    *("Mul", "Div", "Pow", "Atan2", "Hypot", "Xlogy", "Ldexp", "Lerp", "CopySign", "Trunc"),
)
_NAMES = {**{op: op.lower() for op in _SAME_NAME}, "BesselI0": "i0"}
# Those of `torch.special`, which work only with `out=`.
_SPECIAL = {op: op.lower() for op in ("Erfcx", "Ndtr", "Ndtri", "Entr", "Xlog1py", "Zeta")}
_SPECIAL.update(BesselI1="i1", BesselI0e="i0e", BesselI1e="i1e", LogNdtr="log_ndtr", Igamma="gammainc")


def method(name: str) -> Any:
    return lambda x, *others: getattr(x, name)(*others)


def with_out(function: Any) -> Any:
    return lambda out, *inputs: function(*inputs, out=out)


def values_of(function: Any, out: Any, *arguments: Any) -> Any:
    """For a function that also writes indices."""
    return function(*arguments, out=(out, torch.empty_like(out, dtype=torch.int64)))[0]


def reduction(function: Any) -> Any:
    return lambda out, x, *, axes, keepdims: function(x, axes or tuple(range(x.dim())), bool(keepdims), out=out)


def spread(function: Any) -> Any:
    return lambda out, x, *, axes, keepdims, correction: function(
        x, axes or None, correction=correction, keepdim=bool(keepdims), out=out
    )


def norm(out: Any, x: Any, *, p: float, axes: Any, keepdims: int) -> Any:
    return torch.linalg.vector_norm(x, p, axes or None, bool(keepdims), out=out)


def gemm(out: Any, a: Any, b: Any, c: Any, *, alpha: float, beta: float, transA: int, transB: int) -> Any:
    a, b = a.T if transA else a, b.T if transB else b
    if c is None:  # with a beta of 0, what the destination holds is documented to be ignored, NaN included
        return out.addmm_(a, b, beta=0, alpha=alpha)
    return torch.addmm(c, a, b, beta=beta, alpha=alpha, out=out)


def scatter_elements(
    x: Any, indices: Any, updates: Any, *, axis: int, reduction: str, include_self: int, unique_indices: int
) -> Any:
    if reduction == "none":
        return x.scatter_(axis, indices, updates)
    if reduction == "add" and include_self:
        return x.scatter_add_(axis, indices, updates)
    return x.scatter_reduce_(axis, indices, updates, REDUCTIONS[reduction], include_self=bool(include_self))


def scatter_nd(
    x: Any, indices: Any, updates: Any, *, reduction: str, negative_indices: int, unique_indices: int
) -> Any:
    if reduction in ("none", "add"):
        return x.index_put_(indices.unbind(-1), updates, accumulate=reduction == "add")
    require(indices.shape[1:] == (1,), "PyTorch reduces by the indices of one axis only")
    return x.index_reduce_(0, indices[:, 0], updates, REDUCTIONS[reduction])


def gather(out: Any, x: Any, indices: Any, *, axis: int) -> Any:
    require(indices.dim() == 1, "index_select takes a vector of indices")
    return torch.index_select(x, axis, indices, out=out)


def triangular_solve(out: Any, a: Any, b: Any, *, upper: int, transpose: int, left: int, unit_diagonal: int) -> Any:
    a, upper = a.mT if transpose else a, upper != transpose
    return torch.linalg.solve_triangular(a, b, upper=upper, left=bool(left), unitriangular=bool(unit_diagonal), out=out)


_IN_PLACE: Table = {
    **{op: method(f"{name}_") for op, name in _NAMES.items()},
    "Add": lambda a, b, *, alpha: a.add_(b) if alpha == 1 else a.add_(b, alpha=alpha),
    "Sub": lambda a, b, *, alpha: a.sub_(b) if alpha == 1 else a.sub_(b, alpha=alpha),
    "Mod": lambda a, b, *, fmod: a.fmod_(b) if fmod else a.remainder_(b),
    "AddScalar": lambda x, *, value: x.add_(value),
    "MulScalar": lambda x, *, value: x.mul_(value),
    "DivScalar": lambda x, *, value: x.div_(value),
    "PowScalar": lambda x, *, exponent: x.pow_(exponent),
    "Clip": lambda x, low, high, *, crossed: x.clamp_(low, high),
    "Logit": lambda x, *, eps: x.logit_(eps or None),
    "Polygamma": lambda x, *, n: x.polygamma_(n),
    "Addcmul": lambda x, a, b, *, value: x.addcmul_(a, b, value=value),
    "Addcdiv": lambda x, a, b, *, value: x.addcdiv_(a, b, value=value),
    "Relu": lambda x: F.relu(x, inplace=True),
    "Relu6": lambda x: F.relu6(x, inplace=True),
    "LeakyRelu": lambda x, *, alpha: F.leaky_relu(x, alpha, inplace=True),
    "ThresholdedRelu": lambda x, *, alpha: F.threshold(x, alpha, 0.0, inplace=True),
    "Elu": lambda x, *, alpha: F.elu(x, alpha, inplace=True),
    "Selu": lambda x: F.selu(x, inplace=True),
    "Celu": lambda x, *, alpha: F.celu(x, alpha, inplace=True),
    "HardSwish": lambda x: F.hardswish(x, inplace=True),
    "HardTanh": lambda x, *, min_val, max_val: F.hardtanh(x, min_val, max_val, inplace=True),
    "Swish": lambda x: F.silu(x, inplace=True),
    "Mish": lambda x: F.mish(x, inplace=True),
    "CumSum": lambda x, *, axis: x.cumsum_(axis),
    "CumProd": lambda x, *, axis: x.cumprod_(axis),
    "Trilu": lambda x, *, k, upper: x.triu_(k) if upper else x.tril_(k),
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
}

_OUT: Table = {
    **{op: with_out(getattr(torch, name)) for op, name in _NAMES.items()},
    **{op: with_out(getattr(torch.special, name)) for op, name in _SPECIAL.items()},
    "Identity": lambda out, x: out.copy_(x),
    "Add": lambda out, a, b, *, alpha: torch.add(a, b, alpha=alpha, out=out),
    "Sub": lambda out, a, b, *, alpha: torch.sub(a, b, alpha=alpha, out=out),
    "Mod": lambda out, a, b, *, fmod: (torch.fmod if fmod else torch.remainder)(a, b, out=out),
    "AddScalar": lambda out, x, *, value: torch.add(x, value, out=out),
    "MulScalar": lambda out, x, *, value: torch.mul(x, value, out=out),
    "DivScalar": lambda out, x, *, value: torch.div(x, value, out=out),
    "PowScalar": lambda out, x, *, exponent: torch.pow(x, exponent, out=out),
    "Max": with_out(torch.maximum),
    "Min": with_out(torch.minimum),
    "LogAddExp": with_out(torch.logaddexp),
    "Where": with_out(torch.where),
    "Clip": lambda out, x, low, high, *, crossed: torch.clamp(x, low, high, out=out),
    "Logit": lambda out, x, *, eps: torch.logit(x, eps or None, out=out),
    "Polygamma": lambda out, x, *, n: torch.polygamma(n, x, out=out),
    "Addcmul": lambda out, x, a, b, *, value: torch.addcmul(x, a, b, value=value, out=out),
    "Addcdiv": lambda out, x, a, b, *, value: torch.addcdiv(x, a, b, value=value, out=out),
    "Gelu": lambda out, x, *, approximate: F.gelu(x, approximate=approximate, out=out),
    "LogSigmoid": with_out(F.logsigmoid),
    "Softmax": lambda out, x, *, axis: torch.softmax(x, axis, out=out),
    "LogSoftmax": lambda out, x, *, axis: torch.log_softmax(x, axis, out=out),
    "LpNormalization": lambda out, x, *, axis, p: F.normalize(x, p, axis, out=out),
    "MatMul": with_out(torch.matmul),
    "Gemm": gemm,
    "ReduceSum": reduction(torch.sum),
    "ReduceMean": reduction(torch.mean),
    "ReduceMax": reduction(torch.amax),
    "ReduceMin": reduction(torch.amin),
    "ReduceLogSumExp": reduction(torch.logsumexp),
    "ReduceL1": lambda out, x, *, axes, keepdims: norm(out, x, p=1, axes=axes, keepdims=keepdims),
    "ReduceL2": lambda out, x, *, axes, keepdims: norm(out, x, p=2, axes=axes, keepdims=keepdims),
    "ReduceLp": norm,
    "ReduceVariance": spread(torch.var),
    "ReduceStd": spread(torch.std),
    "CumSum": lambda out, x, *, axis: torch.cumsum(x, axis, out=out),
    "CumProd": lambda out, x, *, axis: torch.cumprod(x, axis, out=out),
    "CumMax": lambda out, x, *, axis: values_of(torch.cummax, out, x, axis),
    "CumMin": lambda out, x, *, axis: values_of(torch.cummin, out, x, axis),
    "LogCumSumExp": lambda out, x, *, axis: torch.logcumsumexp(x, axis, out=out),
    "Sort": lambda out, x, *, axis, descending: values_of(torch.sort, out, x, axis, bool(descending)),
    "Concat": lambda out, *parts, axis: torch.cat(parts, axis, out=out),
    "Stack": lambda out, *parts, axis: torch.stack(parts, axis, out=out),
    "Trilu": lambda out, x, *, k, upper: (torch.triu if upper else torch.tril)(x, k, out=out),
    "Gather": gather,
    "GatherElements": lambda out, x, indices, *, axis: torch.gather(x, axis, indices, out=out),
    "Inverse": with_out(torch.linalg.inv),
    "Solve": lambda out, a, b, *, transpose, left: torch.linalg.solve(
        a.mT if transpose else a, b, left=bool(left), out=out
    ),
    "TriangularSolve": triangular_solve,
    "Cholesky": lambda out, a, *, upper: torch.linalg.cholesky(a, upper=bool(upper), out=out),
    "Det": with_out(torch.linalg.det),
    "Cross": lambda out, a, b, *, axis: torch.linalg.cross(a, b, dim=axis, out=out),
}

OPS: Table = {
    **{f"{op}:in-place": entry for op, entry in _IN_PLACE.items()},
    **{f"{op}:out": entry for op, entry in _OUT.items()},
}
