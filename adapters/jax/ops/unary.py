"""Elementary functions of one input."""

import jax
import jax.numpy as jnp

from dlconform.adapter import Table

OPS: Table = {
    "Identity": lambda x: jnp.copy(x),
    "Neg": lambda x: jnp.negative(x),
    "Abs": lambda x: jnp.abs(x),
    "Sign": lambda x: jnp.sign(x),
    "Floor": lambda x: jnp.floor(x),
    "Ceil": lambda x: jnp.ceil(x),
    "Round": lambda x: jnp.round(x),
    "Square": lambda x: jnp.square(x),
    "Reciprocal": lambda x: jnp.reciprocal(x),
    "Sqrt": lambda x: jnp.sqrt(x),
    "Rsqrt": lambda x: jax.lax.rsqrt(x),
    "Cbrt": lambda x: jnp.cbrt(x),
    "Exp": lambda x: jnp.exp(x),
    "Exp2": lambda x: jnp.exp2(x),
    "Expm1": lambda x: jnp.expm1(x),
    "Log": lambda x: jnp.log(x),
    "Log2": lambda x: jnp.log2(x),
    "Log10": lambda x: jnp.log10(x),
    "Log1p": lambda x: jnp.log1p(x),
    "Sin": lambda x: jnp.sin(x),
    "Cos": lambda x: jnp.cos(x),
    "Tan": lambda x: jnp.tan(x),
    "Asin": lambda x: jnp.arcsin(x),
    "Acos": lambda x: jnp.arccos(x),
    "Atan": lambda x: jnp.arctan(x),
    "Sinh": lambda x: jnp.sinh(x),
    "Cosh": lambda x: jnp.cosh(x),
    "Tanh": lambda x: jnp.tanh(x),
    "Asinh": lambda x: jnp.arcsinh(x),
    "Acosh": lambda x: jnp.arccosh(x),
    "Atanh": lambda x: jnp.arctanh(x),
    "Trunc": lambda x: jnp.trunc(x),
}
