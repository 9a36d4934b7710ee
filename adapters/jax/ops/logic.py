"""Comparisons, Boolean logic, and operators on integers."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import lax

from dlconform.adapter import Table, require


def is_inf(x: Any, *, detect_negative: int, detect_positive: int) -> Any:
    require(detect_negative or detect_positive, "JAX looks for one infinity at least")
    return (jnp.isposinf if not detect_negative else jnp.isinf if detect_positive else jnp.isneginf)(x)


def over_axes(function: Any) -> Any:
    return lambda x, *, axes, keepdims: function(x, axis=axes or None, keepdims=bool(keepdims))


OPS: Table = {
    "Equal": lambda a, b: jnp.equal(a, b),
    "NotEqual": lambda a, b: jnp.not_equal(a, b),
    "Less": lambda a, b: jnp.less(a, b),
    "LessOrEqual": lambda a, b: jnp.less_equal(a, b),
    "Greater": lambda a, b: jnp.greater(a, b),
    "GreaterOrEqual": lambda a, b: jnp.greater_equal(a, b),
    "IsNaN": lambda x: jnp.isnan(x),
    "IsInf": is_inf,
    "IsFinite": lambda x: jnp.isfinite(x),
    "SignBit": lambda x: jnp.signbit(x),
    "And": lambda a, b: jnp.logical_and(a, b),
    "Or": lambda a, b: jnp.logical_or(a, b),
    "Xor": lambda a, b: jnp.logical_xor(a, b),
    "Not": lambda x: jnp.logical_not(x),
    "ReduceAll": over_axes(jnp.all),
    "ReduceAny": over_axes(jnp.any),
    "CountNonzero": over_axes(jnp.count_nonzero),
    "BitwiseAnd": lambda a, b: a & b,
    "BitwiseOr": lambda a, b: a | b,
    "BitwiseXor": lambda a, b: a ^ b,
    "BitwiseNot": lambda x: ~x,
    "BitShift": lambda x, count, *, direction: (jnp.left_shift if direction == "LEFT" else jnp.right_shift)(x, count),
    "PopCount": lambda x: lax.population_count(x),
    "FloorDivide": lambda a, b: a // b,
    "TruncateDivide": lambda a, b: lax.div(*jnp.broadcast_arrays(a, b)),
    "Gcd": lambda a, b: jnp.gcd(a, b),
}
