"""Other ways to write an operator, which run other code, and calls that are held to JAX's documented defaults."""

from __future__ import annotations

from typing import Any, Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import special

from dlconform.adapter import Table, implying, require

from .losses import reduced
from .optional import optax
from .reductions import over_axes


def scanning(combine: Any) -> Callable[..., Any]:
    return lambda x, *, axis, reverse: lax.associative_scan(combine, x, bool(reverse), axis % x.ndim)


def solve_triangular(a: Any, b: Any) -> Any:
    require(b.ndim != a.ndim - 1, "JAX takes a right-hand side of this rank for a batch of vectors")
    return jax.scipy.linalg.solve_triangular(a, b)


_DEFAULTS: Table = {
    "LeakyRelu": implying(lambda x: jax.nn.leaky_relu(x), alpha=0.01),
    "Elu": implying(lambda x: jax.nn.elu(x), alpha=1.0),
    "Gelu": implying(lambda x: jax.nn.gelu(x), approximate="tanh"),
    "Glu": implying(lambda x: jax.nn.glu(x), axis=-1),
    "Softmax": implying(lambda x: jax.nn.softmax(x), axis=-1),
    "LogSoftmax": implying(lambda x: jax.nn.log_softmax(x), axis=-1),
    "Sort": implying(lambda x: jnp.sort(x), axis=-1, descending=0),
    "Diagonal": implying(lambda x: jnp.diagonal(x), offset=0, axis1=0, axis2=1),
    "Trace": implying(lambda a: jnp.trace(a), offset=0, axis1=0, axis2=1),
    "ReduceVariance": implying(lambda x: jnp.var(x), axes=None, keepdims=0, correction=0),
    "TriangularSolve": implying(solve_triangular, upper=1),
    "HuberLoss": implying(
        lambda x, target, *, reduction: reduced(optax().losses.huber_loss(x, target), reduction), delta=1.0
    ),
}

OPS: Table = {
    **{f"{op}:defaults": entry for op, entry in _DEFAULTS.items()},
    "Softmax:scipy": lambda x, *, axis: special.softmax(x, axis=axis),
    "LogSoftmax:scipy": lambda x, *, axis: special.log_softmax(x, axis=axis),
    "Inverse:scipy": lambda a: jax.scipy.linalg.inv(a),
    "BesselI0:numpy": lambda x: jnp.i0(x),
    "Round:lax": lambda x: lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN),
    "HardTanh:lax": lambda x, *, min_val, max_val: lax.clamp(
        jnp.asarray(min_val, x.dtype), x, jnp.asarray(max_val, x.dtype)
    ),
    "CumSum:scan": scanning(jnp.add),
    "CumProd:scan": scanning(jnp.multiply),
    "Max:nan-skipping": lambda a, b: jnp.fmax(a, b),
    "Min:nan-skipping": lambda a, b: jnp.fmin(a, b),
    "ReduceMean:nan-skipping": over_axes(jnp.nanmean),
    "ReduceVariance:nan-skipping": lambda x, *, axes, keepdims: jnp.nanvar(x, axes or None, keepdims=bool(keepdims)),
    "SoftLabelCrossEntropyLoss:safe": lambda x, target, *, reduction: reduced(
        optax().losses.safe_softmax_cross_entropy(jnp.moveaxis(x, 1, -1), jnp.moveaxis(target, 1, -1)), reduction
    ),
    # This has no equal in ONNX.
    "Split:balanced": implying(lambda x, *, axis, num_outputs: jnp.array_split(x, num_outputs, axis), balanced=1),
}
