"""Functions of several inputs, with broadcasting."""

import torch

from dlconform.adapter import Table

OPS: Table = {
    "Add": lambda a, b, *, alpha: a + b if alpha == 1 else torch.add(a, b, alpha=alpha),
    "Sub": lambda a, b, *, alpha: a - b if alpha == 1 else torch.sub(a, b, alpha=alpha),
    "Mul": lambda a, b: a * b,
    "Div": lambda a, b: a / b,
    "Mod": lambda a, b, *, fmod: torch.fmod(a, b) if fmod else torch.remainder(a, b),
    "Pow": lambda x, y: torch.pow(x, y),
    "PowScalar": lambda x, *, exponent: x**exponent,
    "Max": lambda a, b: torch.maximum(a, b),
    "Min": lambda a, b: torch.minimum(a, b),
    "Sum": lambda first, *rest: sum(rest, first),
    "Atan2": lambda y, x: torch.atan2(y, x),
    "Hypot": lambda a, b: torch.hypot(a, b),
    "LogAddExp": lambda a, b: torch.logaddexp(a, b),
    "Xlogy": lambda x, y: torch.xlogy(x, y),
    "Xlog1py": lambda x, y: torch.special.xlog1py(x, y),
    "Ldexp": lambda x, exponent: torch.ldexp(x, exponent),
    "Lerp": lambda start, end, weight: torch.lerp(start, end, weight),
    "Clip": lambda x, low, high, *, crossed: torch.clamp(x, low, high),
    "Where": lambda condition, x, y: torch.where(condition, x, y),
    "Addcmul": lambda x, a, b, *, value: torch.addcmul(x, a, b, value=value),
    "Addcdiv": lambda x, a, b, *, value: torch.addcdiv(x, a, b, value=value),
    "CopySign": lambda x, sign: torch.copysign(x, sign),
}
