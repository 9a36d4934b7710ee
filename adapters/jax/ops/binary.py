"""Functions of several inputs, with broadcasting."""

import jax.numpy as jnp
from jax.scipy import special

from dlconform.adapter import Table

OPS: Table = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": lambda a, b: a / b,
    "Mod": lambda a, b, *, fmod: jnp.fmod(a, b) if fmod else jnp.mod(a, b),
    "Pow": lambda x, y: jnp.power(x, y),
    "PowScalar": lambda x, *, exponent: x ** (int(exponent) if exponent == int(exponent) else exponent),
    "Max": lambda a, b: jnp.maximum(a, b),
    "Min": lambda a, b: jnp.minimum(a, b),
    "Sum": lambda first, *rest: sum(rest, first),
    "Atan2": lambda y, x: jnp.arctan2(y, x),
    "Hypot": lambda a, b: jnp.hypot(a, b),
    "LogAddExp": lambda a, b: jnp.logaddexp(a, b),
    "Xlogy": lambda x, y: special.xlogy(x, y),
    "Xlog1py": lambda x, y: special.xlog1py(x, y),
    "Ldexp": lambda x, exponent: jnp.ldexp(x, exponent),
    "Clip": lambda x, low, high, *, crossed: jnp.clip(x, low, high),
    "Where": lambda condition, x, y: jnp.where(condition, x, y),
    "CopySign": lambda x, sign: jnp.copysign(x, sign),
}
