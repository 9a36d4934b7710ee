"""Operators that give indices, or that mark and count them."""

import jax
import jax.numpy as jnp

from dlconform.adapter import Table

OPS: Table = {
    "ArgMax": lambda x, *, axis, keepdims: jnp.argmax(x, axis, keepdims=bool(keepdims)),
    "ArgMin": lambda x, *, axis, keepdims: jnp.argmin(x, axis, keepdims=bool(keepdims)),
    "ArgSort": lambda x, *, axis, descending: jnp.argsort(x, axis, stable=True, descending=bool(descending)),
    "SearchSorted": lambda boundaries, x, *, side: jnp.searchsorted(boundaries, x, side),
    "IsIn": lambda x, members: jnp.isin(x, members),
    "OneHot": lambda indices, *, depth, axis, to: jax.nn.one_hot(indices, depth, dtype=to, axis=axis),
    "Bincount": lambda indices, *, length: jnp.bincount(indices, length=length),
}
