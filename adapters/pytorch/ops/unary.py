"""Elementary functions of one input."""

import torch

from dlconform.adapter import Table

OPS: Table = {
    "Identity": lambda x: torch.clone(x),
    "Neg": lambda x: torch.neg(x),
    "Abs": lambda x: torch.abs(x),
    "Sign": lambda x: torch.sign(x),
    "Floor": lambda x: torch.floor(x),
    "Ceil": lambda x: torch.ceil(x),
    "Round": lambda x: torch.round(x),
    "Square": lambda x: torch.square(x),
    "Reciprocal": lambda x: torch.reciprocal(x),
    "Sqrt": lambda x: torch.sqrt(x),
    "Rsqrt": lambda x: torch.rsqrt(x),
    "Exp": lambda x: torch.exp(x),
    "Exp2": lambda x: torch.exp2(x),
    "Expm1": lambda x: torch.expm1(x),
    "Log": lambda x: torch.log(x),
    "Log2": lambda x: torch.log2(x),
    "Log10": lambda x: torch.log10(x),
    "Log1p": lambda x: torch.log1p(x),
    "Sin": lambda x: torch.sin(x),
    "Cos": lambda x: torch.cos(x),
    "Tan": lambda x: torch.tan(x),
    "Asin": lambda x: torch.asin(x),
    "Acos": lambda x: torch.acos(x),
    "Atan": lambda x: torch.atan(x),
    "Sinh": lambda x: torch.sinh(x),
    "Cosh": lambda x: torch.cosh(x),
    "Tanh": lambda x: torch.tanh(x),
    "Asinh": lambda x: torch.asinh(x),
    "Acosh": lambda x: torch.acosh(x),
    "Atanh": lambda x: torch.atanh(x),
    "Trunc": lambda x: torch.trunc(x),
}
