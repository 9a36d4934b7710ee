"""Special functions."""

import jax.numpy as jnp
from jax.scipy import special

from dlconform.adapter import Table

OPS: Table = {
    "Erf": lambda x: special.erf(x),
    "Erfc": lambda x: special.erfc(x),
    "Erfinv": lambda x: special.erfinv(x),
    "LogNdtr": lambda x: special.log_ndtr(x),
    "Lgamma": lambda x: special.gammaln(x),
    "Digamma": lambda x: special.digamma(x),
    "BesselI0": lambda x: special.i0(x),
    "BesselI1": lambda x: special.i1(x),
    "Sinc": lambda x: jnp.sinc(x),
    "Logit": lambda x: special.logit(x),
    "Erfcx": lambda x: special.erfcx(x),
    "Ndtr": lambda x: special.ndtr(x),
    "Ndtri": lambda x: special.ndtri(x),
    "BesselI0e": lambda x: special.i0e(x),
    "BesselI1e": lambda x: special.i1e(x),
    "Entr": lambda x: special.entr(x),
    "Polygamma": lambda x, *, n: special.polygamma(n, x),
    "Igamma": lambda a, x: special.gammainc(a, x),
    "Zeta": lambda s, x: special.zeta(s, x),
}
