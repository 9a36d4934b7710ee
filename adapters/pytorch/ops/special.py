"""Special functions."""

import torch

from dlconform.adapter import Table

OPS: Table = {
    "Erf": lambda x: torch.erf(x),
    "Erfc": lambda x: torch.erfc(x),
    "Erfinv": lambda x: torch.erfinv(x),
    "LogNdtr": lambda x: torch.special.log_ndtr(x),
    "Lgamma": lambda x: torch.lgamma(x),
    "Digamma": lambda x: torch.digamma(x),
    "BesselI0": lambda x: torch.special.i0(x),
    "BesselI1": lambda x: torch.special.i1(x),
    "Sinc": lambda x: torch.sinc(x),
    "Logit": lambda x, *, eps: torch.logit(x, eps or None),
    "Erfcx": lambda x: torch.special.erfcx(x),
    "Ndtr": lambda x: torch.special.ndtr(x),
    "Ndtri": lambda x: torch.special.ndtri(x),
    "BesselI0e": lambda x: torch.special.i0e(x),
    "BesselI1e": lambda x: torch.special.i1e(x),
    "Entr": lambda x: torch.special.entr(x),
    "Polygamma": lambda x, *, n: torch.polygamma(n, x),
    "Igamma": lambda a, x: torch.special.gammainc(a, x),
    "Zeta": lambda s, x: torch.special.zeta(s, x),
}
