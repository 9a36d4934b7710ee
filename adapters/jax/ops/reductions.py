"""Reductions over any set of axes."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp

from dlconform.adapter import Table


def chosen(axes: Any, noop: int) -> Any:
    return axes or (() if noop else None)


def over_axes(function: Any, **fixed: Any) -> Any:
    return lambda x, *, axes, keepdims, noop_with_empty_axes: function(
        x, axis=chosen(axes, noop_with_empty_axes), keepdims=bool(keepdims), **fixed
    )


def spread(function: Any) -> Any:
    return lambda x, *, axes, keepdims, correction: function(
        x, axes or None, keepdims=bool(keepdims), correction=correction
    )


OPS: Table = {
    "ReduceSum": over_axes(jnp.sum),
    "ReduceMean": over_axes(jnp.mean),
    "ReduceMax": over_axes(jnp.max),
    "ReduceMin": over_axes(jnp.min),
    "ReduceProd": over_axes(jnp.prod),
    "ReduceL1": over_axes(jnp.linalg.vector_norm, ord=1),
    "ReduceL2": over_axes(jnp.linalg.vector_norm, ord=2),
    "ReduceLp": lambda x, *, p, axes, keepdims, noop_with_empty_axes: jnp.linalg.vector_norm(
        x, axis=chosen(axes, noop_with_empty_axes), keepdims=bool(keepdims), ord=p
    ),
    "ReduceLogSumExp": lambda x, weights, *, axes, keepdims, noop_with_empty_axes: jax.nn.logsumexp(
        x, chosen(axes, noop_with_empty_axes), weights, bool(keepdims)
    ),
    "ReduceVariance": spread(jnp.var),
    "ReduceStd": spread(jnp.std),
    "MatrixNorm": lambda a, *, p, keepdims: jnp.linalg.matrix_norm(a, ord=p or "fro", keepdims=bool(keepdims)),
}
