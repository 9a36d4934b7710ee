"""A Resize's scales are float32, and runtimes compute with them in float32. The catalog computes in float64."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import onnx

from dlconform._model.graph import Array
from dlconform._onnx.runtimes import compute
from dlconform._onnx.steps import Step

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
}
_SHIFTS = {"asymmetric": 0.0, "half_pixel": 0.5, "pytorch_half_pixel": 0.5}


def meant_scale(stored: float, size: int) -> float:
    """The number that was rounded to `stored`, such as 1/3. It gives the same output size as float32 does."""
    single = np.float32(stored)
    count = int(single * np.float32(size))
    ratio = count / max(size, 1)
    for scale in (ratio, math.nextafter(ratio, math.inf), float(Fraction(stored).limit_denominator(100)), stored):
        if np.float32(scale) == single and math.floor(size * scale) == count:
            return scale
    return max(float(single), math.nextafter(ratio, math.inf))


def nearest_pixels(size: int, count: int, scale: float, attrs: Mapping[str, Any]) -> tuple[Array, bool] | None:
    """The pixel that each output reads in a runtime, and whether a framework's rounding could pick another.

    None for coordinates that are not worked out here.
    """
    mode = attrs.get("coordinate_transformation_mode", "half_pixel")
    nearest = attrs.get("nearest_mode", "round_prefer_floor")
    if mode not in _SHIFTS or (mode == "pytorch_half_pixel" and count == 1):
        return None
    # With a second axis that grows, since ONNX Runtime only copies an input whose shape stays the same.
    feeds: dict[str, Array] = {"x": np.arange(size, dtype=np.float32)[None]}
    feeds |= {"scales": np.array([3, scale], np.float32)} if "scales" in attrs else {"sizes": np.array([3, count])}
    inputs = ["x", "", "scales"] if "scales" in attrs else ["x", "", "", "sizes"]
    node = onnx.helper.make_node("Resize", inputs, ["y"], coordinate_transformation_mode=mode, nearest_mode=nearest)
    pixels = compute(Step(node, 13, "", 0), feeds)["y"][0].astype(np.int64)

    places = np.arange(count) + _SHIFTS[mode]
    single = places.astype(np.float32)
    ways = [single / np.float32(scale), single * np.float32(1 / scale), places / scale, places * (1 / scale)]
    ways += [places * size / count] if scale == count / size else []
    others = (np.clip(_ROUNDINGS[nearest](each - _SHIFTS[mode]), 0, size - 1) for each in ways)
    return pixels, not all(np.array_equal(each, pixels) for each in others)
