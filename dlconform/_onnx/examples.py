"""Sizes and values for a model's inputs, of which the file only gives the types."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import onnx

from dlconform._cases.cases import generator
from dlconform._model.errors import UsageError
from dlconform._model.graph import Array, Shape
from dlconform._model.inputs import Input, between, real
from dlconform._onnx.importer import convert
from dlconform._onnx.sizes import MOST_ELEMENTS
from dlconform._onnx.steps import Step, needed, steps_of
from dlconform._onnx.survey import inputs_of, is_floating

FIRST_AXIS, OTHER_AXES = 2, 16
# The output of each holds the values of its first input.
_PASSES_ON = (
    *("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Slice", "Split", "Expand", "Tile", "Gather", "Pad", "Concat"),
)
_COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
# By operator and position, the least value of an input that indexes or measures another.
_LEAST = {
    **{(op, 1): 0 for op in ("Gather", "GatherElements", "GatherND")},
    **{(op, 1): 0 for op in ("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss")},
    **{(op, 4): 1 for op in ("RNN", "GRU", "LSTM")},
    **{(op, position): 0 for op in _COMPARISONS for position in (0, 1)},
    ("OneHot", 0): 0,
    ("ReverseSequence", 1): 1,
}

_Use = tuple[Step, int]
"""A node, and the position at which it takes an input's values."""


def dynamic_dimensions(model: Any) -> dict[str, int]:
    """The default size of each. One without a name goes by `INPUT:AXIS`."""
    found: dict[str, int] = {}
    for value in inputs_of(model):
        for axis, size in enumerate(_dimensions(value)):
            if isinstance(size, str):
                found.setdefault(size, OTHER_AXES if axis else FIRST_AXIS)
    return found


def candidates(model: Any, sizes: Mapping[str, int]) -> Iterator[dict[str, Input | Array]]:
    """Ways to feed the model, best first: the domain of each floating-point input, and the values of each other.

    The second is for a model that takes a logarithm of its input, or whose mask marks the padding.
    """
    shapes, steps = _shapes(model, sizes), needed(steps_of(model), model.graph.output)
    dtypes = {each.name: _dtype(each) for each in inputs_of(model) if not is_floating(each.type.tensor_type.elem_type)}
    uses = {name: _uses(steps, name) for name, dtype in dtypes.items() if dtype.kind != "b"}

    def feed(drawn: Mapping[str, Array], second: bool) -> dict[str, Input | Array]:
        floats = {name: between(0, 1, *shape) if second else real(*shape) for name, shape in shapes.items()}
        return {**floats, **{name: _mask(shapes[name], dtype, second) for name, dtype in dtypes.items()}, **drawn}

    @functools.cache
    def trial() -> dict[str, Array]:
        """Every value, for the least integers. What an input indexes may itself be computed."""
        least = {name: np.full(shapes[name], _least(found), dtypes[name]) for name, found in uses.items() if found}
        return {name: value.example for name, value in convert(model, feed(least, False)).values.items()}

    stored = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    drawn = {}
    for name, found in uses.items():
        ends = [
            _greatest(use, lambda key: stored[key] if key in stored else trial()[key].shape, trial) for use in found
        ]
        if known := [end for end in ends if end is not None]:
            drawn[name] = _spanning(name, _least(found), min(known), shapes[name], dtypes[name])
        elif _is_signal(name, shapes[name], dtypes[name]):
            limits = np.iinfo(dtypes[name] if dtypes[name].itemsize <= 2 else np.uint8)
            drawn[name] = _spanning(name, limits.min, limits.max, shapes[name], dtypes[name])
    yield feed(drawn, False)
    yield feed(drawn, True)


def _dimensions(value: Any) -> list[int | str]:
    if not value.type.HasField("tensor_type"):
        raise UsageError(f"the input {value.name} is not a tensor")
    return [
        each.dim_value if each.dim_value > 0 else each.dim_param or f"{value.name}:{axis}"
        for axis, each in enumerate(value.type.tensor_type.shape.dim)
    ]


def _shapes(model: Any, sizes: Mapping[str, int]) -> dict[str, Shape]:
    shapes, total = {}, 0
    for value in inputs_of(model):
        shapes[value.name] = shape = tuple(
            sizes[size] if isinstance(size, str) else size for size in _dimensions(value)
        )
        total += math.prod(shape)
        if total > MOST_ELEMENTS:
            raise UsageError(
                f"the input {value.name} of shape {shape} takes the inputs past {MOST_ELEMENTS:,} elements"
            )
        if len(shape) > 32:
            raise UsageError(f"the input {value.name} has {len(shape)} axes, and the limit is 32")
    return shapes


def _dtype(value: Any) -> np.dtype[Any]:
    kind = value.type.tensor_type.elem_type
    is_known = kind in onnx.helper.get_all_tensor_dtypes()
    dtype: np.dtype[Any] | None = onnx.helper.tensor_dtype_to_np_dtype(kind) if is_known else None
    if dtype is None or dtype.kind not in "iub":
        held = f"the type {kind}" if dtype is None else dtype
        raise UsageError(f"the input {value.name} holds {held}, and only floats, integers and booleans can be drawn")
    return dtype


def _uses(steps: list[Step], name: str) -> list[_Use]:
    """Where an input's values serve as indices, labels or lengths."""
    same, found = {name}, []
    for step in steps:
        op, inputs = step.node.op_type, step.node.input
        positions = [position for position, each in enumerate(inputs) if each in same] if step.schema else []
        found += [(step, position) for position in positions if (op, position) in _LEAST]
        if op in _PASSES_ON and (0 in positions or (positions and op == "Concat")):
            same.update(filter(None, step.node.output))
    return found


def _least(uses: list[_Use]) -> int:
    """A value that is compared with positions is a length, unless it also indexes."""
    return max((_LEAST[step.node.op_type, at] for step, at in uses if step.node.op_type not in _COMPARISONS), default=1)


def _greatest(use: _Use, shape_of: Callable[[str], Shape], trial: Callable[[], Mapping[str, Array]]) -> int | None:
    """The greatest value that a node can take there. None if it sets no limit, or is malformed."""
    step, position = use
    op, inputs = step.node.op_type, step.node.input
    if op in _COMPARISONS:
        other = trial()[inputs[1 - position]].ravel()
        return other.size if other.size > 1 and np.array_equal(other, np.arange(other.size)) else None
    if op == "OneHot":
        return int(trial()[inputs[1]].item()) - 1
    shape = shape_of(inputs[0])
    if op == "GatherND":
        return min(shape[step.setting("batch_dims", 0) :][: math.prod(shape_of(inputs[1])[-1:])], default=1) - 1
    is_length = _LEAST[op, position]
    axis = step.setting(
        "time_axis" if op == "ReverseSequence" else "layout" if is_length else "axis", int("Loss" in op)
    )
    return shape[axis] - 1 + is_length if -len(shape) <= axis < len(shape) else None


def _is_signal(name: str, shape: Shape, dtype: np.dtype[Any]) -> bool:
    """Whether it holds pixels or sound."""
    return (dtype.itemsize <= 2 or len(shape) >= 4) and "mask" not in str(name).casefold()


def _spanning(name: str, low: int, high: int, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Random, but the first is the greatest and the last the least."""
    high = max(low, min(high, np.iinfo(dtype).max))
    values = np.array(generator(str(name)).integers(low, high, shape, dtype, endpoint=True))
    values.flat[-1], values.flat[0] = low, high
    return values


def _mask(shape: Shape, dtype: np.dtype[Any], inverted: bool) -> Array:
    """Padded in the last quarter of its last axis."""
    length = shape[-1] if shape else 1
    kept = np.arange(length) < length - length // 4
    return np.array(np.broadcast_to(kept != inverted, shape or (1,)), dtype).reshape(shape)
