"""Measures mismatches, and derives from the measurements the bounds of an entry that explains them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from dlconform._model.mismatch import Mismatch

_SIZE_MARGIN, _SHARE_MARGIN = 4, 2
"""Room for other seeds."""


def facts_of(mismatch: Mismatch) -> dict[str, Any]:
    """An item of `Result.mismatches`. Infinite sizes are left out."""
    facts: dict[str, Any] = {
        "tensor": mismatch.tensor,
        "diagnosis": mismatch.diagnosis,
        "causes": [cause.name for cause in mismatch.causes],
    }
    if mismatch.deviation:
        error, relative = mismatch.size
        numbers = {"error": error, "relative": relative, "share": mismatch.deviation.share, "scale": mismatch.scale}
        facts |= {
            name: float(f"{value:.4g}") for name, value in numbers.items() if value is not None and math.isfinite(value)
        }
        facts["elements"] = mismatch.deviation.total
        facts["inputs"] = {name: list(ends) for name, ends in mismatch.inputs.items() if math.isfinite(sum(ends))}
    return facts


def bounds_for(facts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The keys of an entry that admit these mismatches with a margin, and no fault that is much larger."""
    sized = [each for each in facts if "share" in each]
    if not sized:
        return {}
    bounds: dict[str, Any] = {}
    if (share := _SHARE_MARGIN * max(each["share"] for each in sized)) < 1:
        bounds["max_share"] = _rounded_up(share)
    # A loss of precision is as many budgets in every dtype. Any other fault is as large a share of the values.
    measure = "error" if all(each["diagnosis"] == "precision" for each in sized) else "relative"
    if all(measure in each for each in sized):
        bounds[f"max_{measure}"] = _rounded_up(_SIZE_MARGIN * max(each[measure] for each in sized))
    points = {name: ends for name, ends in sized[0]["inputs"].items() if ends[0] == ends[1]}
    if shared := {
        name: ends
        for name, ends in points.items()
        if ends[0] % 0.5 == 0 and all(each["inputs"].get(name) == ends for each in sized)
    }:
        bounds["inputs"] = shared  # a landmark such as 0, which no random draw hits
    return bounds


def _rounded_up(value: float) -> float:
    """To one significant digit."""
    unit = 10.0 ** math.floor(math.log10(value)) if value else 1.0
    return float(f"{math.ceil(value / unit) * unit:.1g}")
