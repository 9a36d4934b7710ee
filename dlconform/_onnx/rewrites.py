"""Where an ONNX node and the catalog's operator differ: older opsets, and spellings that frameworks cannot take."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlconform._model.errors import UsageError
from dlconform._onnx import resizing
from dlconform._onnx.draft import Draft, Source, Value
from dlconform._oracle.registry import SUBJECTS


@dataclass
class Use:
    """A node whose settings have become attributes."""

    draft: Draft
    op: str
    title: str
    inputs: list[Value | None]
    attrs: dict[str, Any]
    opset: int
    outputs: list[bool]
    """Whether each of the node's outputs is used."""

    @property
    def x(self) -> Value:
        assert self.inputs[0]
        return self.inputs[0]

    def add(self) -> list[Value]:
        return self.draft.add(self.op, self.title, self.inputs, **self.attrs)

    def step(self, op: str, *inputs: Value | None, **attrs: Any) -> Value:
        return self.draft.add(op, self.title, inputs, **attrs)[0]

    def drop(self, *names: str) -> None:
        self.attrs = {name: value for name, value in self.attrs.items() if name not in names}

    def constant(self, values: Any) -> Value:
        return Value(np.asarray(values, self.x.example.dtype), Source.CONSTANT, self.title)


Rewrite = Callable[[Use], list[Value] | None]
"""Changes the node in place, or adds other nodes in its stead and returns their outputs."""
_REWRITES: dict[str, Rewrite] = {}


def translate(use: Use) -> list[Value]:
    if SUBJECTS[use.op].implementations:
        return use.add()
    # Adapters refuse any attribute that is set and that their framework lacks, even if it changes nothing.
    for name, neutral in (("dilations", 1), ("strides", 1), ("steps", 1), ("pads", 0), ("output_padding", 0)):
        if SUBJECTS[use.op].defaults.get(name, ()) is None and set(use.attrs.get(name, ())) == {neutral}:
            use.drop(name)
    use.drop("stash_type", "softmax_precision")
    return (use.op in _REWRITES and _REWRITES[use.op](use)) or use.add()


def _rewrites(*ops: str) -> Callable[[Rewrite], Rewrite]:
    def register(rewrite: Rewrite) -> Rewrite:
        _REWRITES.update(dict.fromkeys(ops, rewrite))
        return rewrite

    return register


def _number(value: Value | None, beside: Value | None) -> float | None:
    """A constant that frameworks' users would write as a plain number."""
    if not (value and beside and beside.is_float and value.source is Source.CONSTANT and value.example.size == 1):
        return None
    return float(value.example.item()) if value.example.ndim <= beside.example.ndim else None


@_rewrites("Add", "Sub", "Mul", "Div", "Pow")
def _arithmetic(use: Use) -> list[Value] | None:
    a, b = use.inputs
    if use.op in ("Add", "Sub") and not use.x.is_float:
        use.attrs["alpha"] = 1  # the default, 1.0, would give floats
    if (number := _number(b, a)) is not None:
        if use.op == "Pow":
            return [use.step("PowScalar", a, exponent=number)]
        op, number = ("Add", -number) if use.op == "Sub" else (use.op, number)
        return [use.step(f"{op}Scalar", a, value=number)]
    if (number := _number(a, b)) is not None and use.op in ("Add", "Sub", "Mul"):
        op, b = ("Add", use.step("Neg", b)) if use.op == "Sub" else (use.op, b)
        return [use.step(f"{op}Scalar", b, value=number)]
    if use.op == "Pow" and b and b.source is not Source.INPUTS and not use.draft.is_computed(b):
        use.inputs[1] = use.constant(b.example)  # an exponent's gradient is undefined for a negative base
    return None


@_rewrites("Softmax", "LogSoftmax")
def _softmax(use: Use) -> list[Value] | None:
    """Before opset 13 it spans `axis` and all later axes."""
    if use.opset >= 13:
        return None
    shape, axis = use.x.example.shape, use.attrs.get("axis", 1)
    if len(shape[axis:]) == 1:
        return [use.step(use.op, use.x)]
    rows = use.step("Reshape", use.x, shape=(math.prod(shape[:axis]), math.prod(shape[axis:])))
    return [use.step("Reshape", use.step(use.op, rows), shape=shape)]


@_rewrites("Identity", "Dropout")
def _identity(use: Use) -> list[Value] | None:
    mode = use.inputs[1] if len(use.inputs) > 1 else None
    if mode and mode.example and use.attrs.get("ratio", 0.5):
        raise UsageError("in training mode it is random. Export the network in inference mode")
    return None if use.op == "Identity" and use.x.source is Source.INPUTS else [use.x]


@_rewrites("Clip")
def _clip(use: Use) -> None:
    if use.opset < 11:
        use.inputs += [use.constant(use.attrs.pop(end)) if end in use.attrs else None for end in ("min", "max")]


@_rewrites("Pad")
def _pad(use: Use) -> None:
    if "value" in use.attrs:
        use.inputs.append(use.constant(use.attrs.pop("value")))
    if len(use.inputs) > 1 and _number(use.inputs[1], use.x) == 0:
        del use.inputs[1]


@_rewrites("Resize")
def _resize(use: Use) -> list[Value] | None:
    attrs = use.attrs
    if use.opset < 11:
        attrs |= {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    mode = attrs.get("mode", "nearest")
    use.drop(*["nearest_mode"] * (mode != "nearest"), *["cubic_coeff_a"] * (mode != "cubic"))
    if attrs.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        use.drop("roi", "extrapolation_value")
    axes = attrs.get("axes", range(use.x.example.ndim))
    old = [use.x.example.shape[axis] for axis in axes]
    if "scales" in attrs:
        scales = use.attrs["scales"] = tuple(map(resizing.meant_scale, attrs["scales"], old))
        new = [math.floor(size * scale) for size, scale in zip(old, scales, strict=True)]
    else:
        new = attrs.get("sizes", ())
        scales = tuple(count / max(size, 1) for size, count in zip(old, new, strict=True))
    if mode != "nearest" or attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch" or 0 in (*old, *new):
        return None
    changed = [each for each in zip(axes, old, new, scales, strict=True) if each[-1] != 1]
    nearest = {axis: resizing.nearest_pixels(size, count, scale, attrs) for axis, size, count, scale in changed}
    found = {axis: each for axis, each in nearest.items() if each}
    if len(found) < len(changed) or not any(is_close for _, is_close in found.values()):
        return None
    # A point lies on a pixel's edge, where a sound framework may round either way. Every one can take given pixels.
    x = use.x
    for axis, (indices, _) in found.items():
        x = use.step("Gather", x, Value(indices, Source.CONSTANT, use.title), axis=axis, negative_indices=0)
    return [x]


@_rewrites("GridSample")
def _grid_sample(use: Use) -> None:
    use.attrs["mode"] = use.attrs.get("mode", "linear").removeprefix("bi")


@_rewrites("BatchNormalization")
def _batch_normalization(use: Use) -> None:
    if not use.attrs.pop("spatial", 1):
        raise UsageError("the catalog has no statistics per element (spatial=0)")
    trains = use.attrs.pop("training_mode", len(use.outputs) > 1)
    use.inputs[3:] = [] if trains and not use.draft.training else [v and use.draft.as_buffer(v) for v in use.inputs[3:]]


@_rewrites("GroupNormalization")
def _group_normalization(use: Use) -> None:
    """Before opset 21 there is one scale and one bias a group."""
    repeats = use.x.example.shape[1] // use.attrs["num_groups"]
    if use.opset < 21 and repeats > 1:
        use.inputs[1:] = [use.step("Repeat", weight, repeats=repeats, axis=0) for weight in use.inputs[1:]]


@_rewrites("Conv", "ConvTranspose", "Reshape")
def _without_redundancy(use: Use) -> None:
    use.drop("kernel_shape", *["allowzero"] * (0 not in use.attrs.get("shape", ())))


@_rewrites("RNN", "GRU", "LSTM")
def _recurrent(use: Use) -> None:
    usual = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}[use.op]
    if unknown := set(use.attrs.get("activations", ())) - {"Sigmoid", "Tanh", "Relu"}:
        raise UsageError(f"the catalog has the activations Sigmoid, Tanh and Relu, and not {min(unknown)}")
    use.drop("hidden_size", *["activations"] * (use.attrs.get("activations") in (usual, usual * 2)))


@_rewrites("Split")
def _split(use: Use) -> None:
    use.attrs["num_outputs"] = 0 if "split" in use.attrs else len(use.outputs)


@_rewrites("NegativeLogLikelihoodLoss")
def _class_weights(use: Use) -> None:
    """They are stored like weights, and frameworks have no gradient for them."""
    use.inputs[2:] = [value and use.draft.frozen(value) for value in use.inputs[2:]]


@_rewrites("Attention", "SoftmaxCrossEntropyLoss", "TopK")
def _optional_outputs(use: Use) -> None:
    if use.op == "SoftmaxCrossEntropyLoss":
        _class_weights(use)
    count = 1 + max(position for position, used in enumerate(use.outputs) if used)
    use.attrs |= {"indices": count - 1} if use.op == "TopK" else {"num_outputs": count}


@_rewrites("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND")
def _indexing(use: Use) -> list[Value] | None:
    indices = use.inputs[1]
    assert indices
    if use.op == "Gather" and indices.source is Source.CONSTANT and indices.example.ndim == 0:
        # `x[i]` with a plain number, for which not every framework has a tensor.
        axis = use.attrs.get("axis", 0)
        start = range(use.x.example.shape[axis])[int(indices.example)]
        return [
            use.step("Squeeze", use.step("Slice", use.x, starts=[start], ends=[start + 1], axes=[axis]), axes=[axis])
        ]
    use.attrs["negative_indices"] = int((indices.example < 0).any())
    return None
