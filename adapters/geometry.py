"""ONNX's attributes for windows, resizing and padding, spelled out for the operator tables."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

from dlconform.adapter import require


class Window(NamedTuple):
    """A sliding window. Each field has one number for each spatial axis."""

    sizes: tuple[int, ...]
    counts: tuple[int, ...]
    """How many windows there are."""
    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[int, ...]
    after: tuple[int, ...]

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def dilated(self) -> bool:
        return max(self.dilations) > 1

    @property
    def padded(self) -> bool:
        return any(self.before + self.after)

    @property
    def excess(self) -> list[int]:
        """How much longer than the input the stretch is that the windows cover."""
        axes = zip(self.sizes, self.counts, self.kernel, self.strides, self.dilations)
        return [(count - 1) * stride + (kernel - 1) * step + 1 - size for size, count, kernel, stride, step in axes]

    @property
    def reach(self) -> list[int]:
        """How far past the input's end the last window stops; negative if it stops short."""
        return [excess - before for excess, before in zip(self.excess, self.before)]

    @property
    def margins(self) -> list[tuple[int, int]]:
        """The padding that holds every window, those of `ceil_mode` too."""
        return [(before, max(after, reach)) for before, after, reach in zip(self.before, self.after, self.reach)]

    @property
    def padding_name(self) -> str | None:
        """VALID or SAME, if that padding gives these very windows."""
        if not any(self.before) and all(-stride < reach <= 0 for stride, reach in zip(self.strides, self.reach)):
            return "VALID"
        counts = tuple(-(-size // stride) for size, stride in zip(self.sizes, self.strides))
        before = tuple(max(excess, 0) // 2 for excess in self.excess)
        return "SAME" if (counts, before) == (self.counts, self.before) else None

    def even_padding(self) -> tuple[int, ...]:
        require(self.before == self.after, "the framework pads both ends alike")
        return self.before

    def output_padding(self) -> tuple[int, ...]:
        """What a transposed convolution adds to the end after cropping `before` from both ends."""
        extra = tuple(before - reach for before, reach in zip(self.before, self.reach))
        require(all(0 <= n < stride for n, stride in zip(extra, self.strides)), "the framework crops both ends alike")
        return extra


def sliding(shapes: Any, output_shapes: Any, attrs: dict[str, Any], transposed: bool = False) -> Window:
    """A pooling's or a convolution's window. A transposed convolution's slides over the output."""
    sizes, counts = shapes[0][2:], output_shapes[0][2:]
    if transposed:
        sizes, counts = counts, sizes
    rank, ones = len(sizes), (1,) * len(sizes)
    require(1 <= rank <= 3, "the framework's windows have 1 to 3 axes")
    pads = attrs["pads"] or (0,) * (2 * rank)
    kernel = attrs["kernel_shape"] or shapes[1][2:]
    window = Window(
        sizes, counts, kernel, attrs["strides"] or ones, attrs["dilations"] or ones, pads[:rank], pads[rank:]
    )
    if not attrs["auto_pad"].startswith("SAME") and not attrs.get("output_shape"):
        return window
    totals = [
        max(excess + extra, 0) for excess, extra in zip(window.excess, attrs.get("output_padding") or (0,) * rank)
    ]
    less, more = tuple(total // 2 for total in totals), tuple((total + 1) // 2 for total in totals)
    before, after = (less, more) if attrs["auto_pad"] == "SAME_UPPER" else (more, less)
    return window._replace(before=before, after=after)


def patch_options(dilations: Any, pads: Any, strides: Any) -> tuple[Any, Any, Any]:
    """The dilation, the padding and the stride of `unfold` and `fold`, which take 2-D images."""
    pads = pads or (0,) * 4
    require(len(pads) == 4 and pads[:2] == pads[2:], "the framework pads both ends of two axes alike")
    return dilations or (1, 1), pads[:2], strides or (1, 1)


class Resizing(NamedTuple):
    """A resize of the spatial axes."""

    sizes: tuple[int, ...]
    scales: tuple[float, ...] | None
    """Given only where the caller gave scales."""
    rounded: bool
    """Whether the scales differ from the ratios of the sizes."""
    method: str
    """nearest, linear, cubic (a = -0.75, edges repeated) or keys (a = -0.5, renormalized at the edges)."""
    coordinates: str
    antialias: bool


def resizing(shapes: Any, output_shapes: Any, attrs: dict[str, Any]) -> Resizing:
    old, new = shapes[0], output_shapes[0]
    scales = None
    if attrs["scales"]:
        by_axis = {axis % len(old): scale for axis, scale in zip(attrs["axes"] or range(len(old)), attrs["scales"])}
        scales = tuple(float(by_axis.get(axis, 1)) for axis in range(len(old)))
    spatial_only = 3 <= len(old) <= 5 and old[:2] == new[:2] and (scales is None or scales[:2] == (1, 1))
    require(spatial_only, "the framework resizes 1 to 3 spatial axes")
    require(attrs["keep_aspect_ratio_policy"] == "stretch", "the framework has no such aspect ratio policy")
    method, coordinates = attrs["mode"], attrs["coordinate_transformation_mode"]
    if coordinates == "pytorch_half_pixel" and 1 not in new[2:]:
        coordinates = "half_pixel"
    require(coordinates in ("half_pixel", "asymmetric", "align_corners"), f"the framework has no {coordinates} resize")
    antialias = bool(attrs["antialias"]) and method != "nearest"
    if method == "nearest":
        rounding = "floor" if coordinates == "asymmetric" else "round_prefer_ceil"
        require(attrs["nearest_mode"] == rounding, "the framework rounds to another neighbour")
    elif method == "cubic":
        kernel = (attrs["cubic_coeff_a"], attrs["exclude_outside"])
        require(kernel in ((-0.75, 0), (-0.5, 1)), "the framework has another cubic kernel")
        method = "keys" if attrs["exclude_outside"] else "cubic"
    if antialias:
        require(attrs["exclude_outside"] and coordinates == "half_pixel", "the framework antialiases in another way")
    rounded = scales is not None and any(size * scale != count for size, scale, count in zip(old, scales, new))
    return Resizing(new[2:], scales[2:] if scales else None, rounded, method, coordinates, antialias)


def pad_margins(rank: int, pads: Sequence[int], axes: Sequence[int] | None) -> list[tuple[int, int]]:
    """Pad's attributes as a (before, after) pair for every axis."""
    margins = [(0, 0)] * rank
    for axis, before, after in zip(axes or range(rank), pads, pads[len(pads) // 2 :]):
        margins[axis] = (before, after)
    return margins


def fits(shape: Sequence[int], margins: Sequence[tuple[int, int]], spare: int = 0) -> bool:
    """Whether every margin is at least `spare` shorter than its axis."""
    return all(max(margin) <= max(size - spare, 0) for size, margin in zip(shape, margins))
