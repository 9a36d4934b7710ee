"""Turns a mismatch into its sentence. Users' known defects match these sentences, so their wording is stable."""

import math

import numpy as np

from dlconform._model.graph import Array
from dlconform._model.mismatch import Deviation, Mismatch

_LONGEST_ERROR = 4000


def sentence(mismatch: Mismatch) -> str:
    opening = [f"{phrase}," for phrase in mismatch.context]
    if mismatch.history is not None:
        opening.append(
            f"after [{'; '.join(event.words for event in mismatch.history)}]," if mismatch.history else "as built,"
        )
    if mismatch.replica is not None:
        opening.append(f"on replica {mismatch.replica}")
    if mismatch.layer:
        opening.append(f"the first bad layer is {mismatch.layer.name} ({mismatch.layer.op}):")
    if mismatch.deviation and not mismatch.statement:
        fault = _deviation(mismatch.label or mismatch.tensor, mismatch.deviation)
    else:
        fault = " ".join(filter(None, [mismatch.statement, str(mismatch.error or "")[:_LONGEST_ERROR]]))
    causes = [cause.why for cause in mismatch.causes if cause.why]
    return "; ".join([" ".join([*opening, fault]), *causes]) + mismatch.remark


def _deviation(label: str, deviation: Deviation) -> str:
    element = f"{label}[{','.join(map(str, deviation.index))}]" if deviation.index else label
    seen, right = told_apart(deviation.actual, deviation.expected)
    if deviation.tied:
        return (
            f"{element} and the {len(deviation.tied) - 1} elements tied with it get {seen} in all, "
            f"should be {right} whichever of them win"
        )
    if deviation.subgradients:
        right = "between {:.4g} and {:.4g}".format(*deviation.subgradients)
    size = f", {_rounded(deviation.error)} x the budget" if math.isfinite(deviation.error) else ""
    return f"{element} is {seen}, should be {right} ({deviation.wrong} of {deviation.total} {deviation.unit}{size})"


def left_open(label: str, actual: Array, usual: Array, undefined: Array | bool) -> str:
    """What a framework gave where its documentation allows anything. Empty if that is the oracle's choice too."""
    unusual = undefined & (actual != usual) & ~(np.isnan(actual) & np.isnan(usual))
    if not unusual.any():
        return ""
    index = tuple(np.argwhere(unusual)[0].tolist())
    element = f"{label}[{','.join(map(str, index))}]" if index else label
    return f"{element} is {actual[index]}, where the result is left open and the oracle gives {usual[index]}"


def told_apart(one: float, other: float) -> tuple[str, str]:
    """Both numbers, with enough digits to differ."""
    if isinstance(one, int) and isinstance(other, int):
        return str(one), str(other)
    if one == other == 0:
        return f"{one:g}", f"{other:g}"
    digits = max((n + 2 for n in range(2, 16) if f"{one:.{n}g}" == f"{other:.{n}g}"), default=4)
    return f"{one + 0.0:.{digits}g}", f"{other + 0.0:.{digits}g}"


def _rounded(ratio: float) -> str:
    return f"{ratio:.2g}" if not 10 <= ratio < 1e9 else f"{float(f'{ratio:.2g}'):,.0f}"
